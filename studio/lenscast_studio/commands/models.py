"""The commands that evaluate a trained model, predict with it and choose its threshold."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lenscast.core.errors import LenscastError
from lenscast_studio.terminal import JsonFlag, emit, format_metrics, format_table, print_message, progress_bar

if TYPE_CHECKING:
    from lenscast.runtime.metrics.evaluation import Evaluation
    from lenscast.runtime.metrics.inspection import InspectionCounts, InspectionCurve

_LISTED_THRESHOLDS = 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A run's folder or a bundle's.")]


def evaluate(
    model: ModelArgument,
    source: Annotated[Path | None, typer.Argument(metavar="[SOURCE]", help="A project or a data set.")] = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Of a project, val unless named.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on labelled data: by default, its project's validation split."""
    from lenscast import inference

    with progress_bar() as progress:
        result = inference.evaluate(model, source, split, progress)
        cut = inference.inspection_counts(model, result)
    shown = result.model_dump(exclude={"outcomes"}) | ({"inspection": asdict(cut)} if cut else {})
    emit(shown, as_json, lambda: _evaluation_report(result, cut))


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A run's folder, a bundle's, or a pipeline.")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write CSV files, masks and images.")] = None,
    threshold: Annotated[float | None, typer.Option(metavar="T", help="The least score that counts.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Give a model's answer for each image, or for each row of a table."""
    from lenscast import inference
    from lenscast.runtime.answer_files import write_answers
    from lenscast.runtime.model import Model

    with progress_bar() as progress:
        loaded = inference.load(model)
        answers = inference.predict(
            loaded,
            files,
            threshold=threshold,
            masks=out,
            progress=progress,
            skipped=lambda error: print_message(f"Skipped: {error}"),
        )
    if out:
        shown = loaded.signature.input if isinstance(loaded, Model) else loaded
        write_answers(answers, out, loaded.classes, getattr(shown, "intensity", None))
    emit(answers, as_json, lambda: format_table([_answer_cells(answer) for answer in answers]))


def _evaluation_report(result: "Evaluation", cut: "InspectionCounts | None") -> str:
    from lenscast.runtime.metrics.review import class_table

    lines = [f"{result.samples:,} samples: {format_metrics(result.metrics)}"]
    lines += [f"{name}, with 95% confidence: {low:.4g} to {high:.4g}" for name, (low, high) in result.intervals.items()]
    if result.errors:
        at = "" if result.threshold is None else f" at a threshold of {result.threshold:g}"
        lines.append(f"Errors{at}: {', '.join(f'{count:,} {verdict}' for verdict, count in result.errors.items())}")
    lines += [*([cut.text] if cut else []), *result.notes]
    headings, rows = class_table(result)
    return "\n".join([*lines, "", format_table([headings, *rows])] if rows else lines)


def _answer_cells(answer: dict[str, Any]) -> list[str]:
    from lenscast.runtime.metrics.marks import format_counts

    formatters: dict[str, Callable[[Any], str]] = {
        "row": "row {}".format,
        "confident": lambda sure: "" if sure else "unsure",
        "passes": lambda passes: "pass" if passes else "REJECT",
        "reasons": "; ".join,
        "objects": lambda objects: format_counts(
            " ".join(filter(None, (o.get("label"), o.get("text")))) for o in objects
        ),
        "regions": _areas,
        "lines": lambda lines: " | ".join(filter(None, (line.get("text") for line in lines))) or f"{len(lines)} lines",
    }
    return [
        formatters[key](value) if key in formatters else f"{value:.6g}" if isinstance(value, float) else str(value)
        for key, value in answer.items()
        if key in formatters or not (isinstance(value, dict | list) or (key == "text" and "lines" in answer))
    ]


def _areas(regions: list[dict[str, Any]]) -> str:
    areas: Counter[str] = Counter()
    for region in regions:
        areas[region.get("label", "region")] += region.get("area", 0)
    return ", ".join(f"{name} {area:,} px" for name, area in areas.items()) or "nothing"


def threshold(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")],
    value: Annotated[float | None, typer.Argument(metavar="[T]", help="From 0 to 1.")] = None,
    max_escapes: Annotated[float | None, typer.Option(metavar="SHARE", help="Of the bad images, as 0.01.")] = None,
    max_false_rejects: Annotated[float | None, typer.Option(metavar="SHARE", help="Of the good images.")] = None,
    good: Annotated[str | None, typer.Option(metavar="CLASS", help="A classifier's class of good images.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to what training chose.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show escapes against false rejects, or choose the threshold that predict, eval and later exports use."""
    from lenscast.runs.report import write_report
    from lenscast.runs.run import Run
    from lenscast.runs.threshold import choose_threshold, reset_threshold, tradeoff_of

    found, choosing = Run(run), (value, max_escapes, max_false_rejects) != (None, None, None)
    if reset and choosing:
        raise LenscastError("Either choose a threshold or --reset it.")
    if not (reset or choosing):
        tradeoff = tradeoff_of(found, good)
        cuts = [asdict(tradeoff.at(each)) for each in _LISTED_THRESHOLDS]
        emit({"balanced": tradeoff.balanced(), "cuts": cuts}, as_json, lambda: _tradeoff_table(tradeoff))
        return
    shown: dict[str, object]
    if reset:
        reset_threshold(found)
        shown, message = {}, f"{found.name} answers as it did after training."
    else:
        cut = choose_threshold(found, value, good, max_escapes=max_escapes, max_false_rejects=max_false_rejects)
        shown = asdict(cut) if cut else {"threshold": value}
        message = cut.text if cut else f"The threshold is {value:g}."
    write_report(found)
    emit(shown, as_json, f"{message}\nBundles that were exported before keep their own threshold.")


def _tradeoff_table(tradeoff: "InspectionCurve") -> str:
    def cell(count: int, share: float | None) -> str:
        return "–" if share is None else f"{count:,} ({share:.1%})"

    headings = "Threshold", f"Escapes, of {tradeoff.bad:,} bad", f"False rejects, of {tradeoff.good:,} good"
    rows = [
        (cut.threshold, cell(cut.escapes, cut.escape_rate), cell(cut.false_rejects, cut.false_reject_rate))
        for cut in map(tradeoff.at, _LISTED_THRESHOLDS)
    ]
    advice = f"The best balance: {tradeoff.at(tradeoff.balanced()).text}"
    if not (tradeoff.good and tradeoff.bad):
        advice = "To weigh the two, the validation split needs both good images and bad ones."
    return f"{format_table([headings, *rows])}\n\n{advice}"
