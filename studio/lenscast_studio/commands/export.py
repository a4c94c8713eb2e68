"""The command that exports a trained model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lenscast_studio.terminal import (
    JsonFlag,
    SetOption,
    emit,
    format_metrics,
    format_table,
    print_message,
    progress_bar,
)

if TYPE_CHECKING:
    from lenscast.cast.result import Exported

_TARGETS_HELP = (
    "onnx, pt2, torchscript, tensorrt, openvino, ncnn, mnn, tnn or coreml. As openvino:int8, one has its own precision."
)


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")],
    to: Annotated[str, typer.Option(metavar="TARGET[,TARGET...]", help=_TARGETS_HELP)] = "onnx",
    precision: Annotated[str | None, typer.Option(metavar="fp32|fp16|int8")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the bundles' folders go.")] = None,
    assignments: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Convert a run's model, reload it in its runtime, and check it there on the validation samples."""
    from lenscast.config import parse_assignments
    from lenscast.runs.run import Run

    found, settings = Run(run), parse_assignments(assignments or ())
    from lenscast.cast.export import export

    with progress_bar() as progress:
        bundles = export(found, to, precision, out, progress, settings)
    emit(
        {"bundles": bundles}, as_json, lambda: "\n\n".join([*map(_export_report, bundles), *_comparison_table(bundles)])
    )
    if failed := [bundle.target for bundle in bundles if bundle.status == "failed"]:
        print_message(f"The export to {' and '.join(dict.fromkeys(failed))} failed its check.")
        raise typer.Exit(1)


def _export_report(bundle: "Exported") -> str:
    rows = [(bundle.status.capitalize(), bundle.message), ("Bundle", bundle.path)]
    if bundle.samples:
        rows += [
            ("Scores", format_metrics(bundle.metrics)),
            ("Outputs", f"within {bundle.max_abs_diff:.2g} of the checkpoint's"),
        ]
    if bundle.float_layers:
        rows.append(("In float", ", ".join(bundle.float_layers)))
    if bundle.latency_ms:
        rows.append(
            ("Latency", f"{bundle.latency_ms:.3g} ms from file to answer, with {bundle.provider} ({bundle.computer})")
        )
    if bundle.bytes:
        rows.append(("Size", f"{bundle.bytes / 1e6:.1f} MB, {bundle.precision}"))
    return format_table(rows)


def _comparison_table(bundles: list["Exported"]) -> list[str]:
    rows = [("Target", "Precision", "Status", bundles[0].metric, "Latency", "Size")]
    for each in bundles:
        score = f"{each.metrics[each.metric]:.4g}" if each.metrics else ""
        latency = f"{each.latency_ms:.3g} ms" if each.latency_ms else ""
        rows.append((each.target, each.precision, each.status, score, latency, f"{each.bytes / 1e6:.1f} MB"))
    return [format_table(rows)] if len(bundles) > 1 else []
