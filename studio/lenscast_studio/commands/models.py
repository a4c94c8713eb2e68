"""The commands that score and use a trained model."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lenscast_studio.terminal import JsonFlag, emit, figures, progress_bar, say, table

if TYPE_CHECKING:
    from lenscast.runtime.metrics.evaluation import Evaluation
    from lenscast.runtime.metrics.inspection import Cut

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
        cut = inference.inspected(model, result)
    shown = result.model_dump(exclude={"outcomes"}) | ({"inspection": asdict(cut)} if cut else {})
    emit(shown, as_json, lambda: _scores(result, cut))


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A run's folder, a bundle's, or a pipeline.")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE_OR_FOLDER...")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write CSV files, masks and pictures.")] = None,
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
            skipped=lambda error: say(f"Skipped: {error}"),
        )
    if out:
        shown = loaded.signature.input if isinstance(loaded, Model) else loaded
        write_answers(answers, out, loaded.classes, getattr(shown, "intensity", None))
    emit(answers, as_json, lambda: table([_cells(answer) for answer in answers]))


def _scores(result: "Evaluation", cut: "Cut | None") -> str:
    from lenscast.runtime.metrics.review import class_table

    lines = [f"{result.samples:,} samples: {figures(result.metrics)}"]
    lines += [f"{name}, with 95% confidence: {low:.4g} to {high:.4g}" for name, (low, high) in result.intervals.items()]
    if result.errors:
        at = "" if result.threshold is None else f" at a threshold of {result.threshold:g}"
        lines.append(f"Errors{at}: {', '.join(f'{count:,} {verdict}' for verdict, count in result.errors.items())}")
    lines += [*([cut.text] if cut else []), *result.notes]
    headings, rows = class_table(result)
    return "\n".join([*lines, "", table([headings, *rows])] if rows else lines)


def _cells(answer: dict[str, Any]) -> list[str]:
    from lenscast.runtime.metrics.verdicts import tally

    words: dict[str, Callable[[Any], str]] = {
        "row": "row {}".format,
        "confident": lambda sure: "" if sure else "unsure",
        "passes": lambda passes: "pass" if passes else "REJECT",
        "reasons": "; ".join,
        "objects": lambda objects: tally(" ".join(filter(None, (o.get("label"), o.get("text")))) for o in objects),
        "regions": _areas,
        "lines": lambda lines: " | ".join(filter(None, (line.get("text") for line in lines))) or f"{len(lines)} lines",
    }
    return [
        words[key](value) if key in words else f"{value:.6g}" if isinstance(value, float) else str(value)
        for key, value in answer.items()
        if key in words or not (isinstance(value, dict | list) or (key == "text" and "lines" in answer))
    ]


def _areas(regions: list[dict[str, Any]]) -> str:
    areas: Counter[str] = Counter()
    for region in regions:
        areas[region.get("label", "region")] += region.get("area", 0)
    return ", ".join(f"{name} {area:,} px" for name, area in areas.items()) or "nothing"
