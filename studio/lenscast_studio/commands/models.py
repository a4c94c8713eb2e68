"""The commands that evaluate a trained model, predict with it and choose its threshold."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lenscast.core.errors import LenscastError
from lenscast_studio.terminal import JsonFlag, emit, format_metrics, format_table, print_message, progress_bar

if TYPE_CHECKING:
    from lenscast.runs.run import Run
    from lenscast.runtime.decoders.verdict import VerdictRules
    from lenscast.runtime.metrics.evaluation import Evaluation
    from lenscast.runtime.metrics.inspection import InspectionCounts, InspectionCurve

_EARLIER_BUNDLES = "Bundles that were exported before keep their own threshold."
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
    from lenscast.runs.cross_validation import cross_validation_of
    from lenscast.runs.run import Run
    from lenscast.runtime.metrics.inspection import counts_for

    with progress_bar() as progress:
        loaded = inference.load_to_score(model)
        result = inference.evaluate(loaded, source, split, progress)
    shown, text = _evaluation_report(result, counts_for(loaded.signature, result))
    own_validation = source is None and split in (None, "val") and loaded.source and Run.exists(loaded.source)
    if own_validation and (crossed := cross_validation_of(Run(model))):
        shown["cross_validation"], more = _evaluation_report(crossed, counts_for(loaded.signature, crossed))
        text += f"\n\nWith cross-validation, from when it was trained:\n{more}"
    emit(shown, as_json, text)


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
        skeleton = loaded.signature.details.skeleton if isinstance(loaded, Model) else loaded.skeleton
        write_answers(answers, out, loaded.classes, getattr(shown, "intensity", None), skeleton)
    emit(answers, as_json, lambda: format_table([_answer_cells(answer) for answer in answers]))


def _evaluation_report(result: "Evaluation", cut: "InspectionCounts | None") -> tuple[dict[str, Any], str]:
    """Gives the JSON and the text."""
    from lenscast.runtime.metrics.baseline import no_skill
    from lenscast.runtime.metrics.review import class_table

    warning, rates = no_skill(result), result.rates
    shown: dict[str, Any] = result.model_dump(exclude={"outcomes", "stage"}) | {"no_skill": warning}
    for part, figures in zip(
        (shown, *shown["classes"]), (rates, *(each.rates for each in result.classes)), strict=True
    ):
        part["rates"] = {name: rate.to_dict() for name, rate in figures.items()}
    lines = [f"{result.samples:,} samples: {format_metrics(result.metrics)}"]
    lines += [f"{name}: {rate.success_text}" for name, rate in rates.items()]
    lines += [f"{name}, with 95% confidence: {low:.4g} to {high:.4g}" for name, (low, high) in result.intervals.items()]
    if result.errors:
        at = "" if result.threshold is None else f" at a threshold of {result.threshold:g}"
        lines.append(f"Errors{at}: {', '.join(f'{count:,} {verdict}' for verdict, count in result.errors.items())}")
    if result.unfamiliar:
        lines.append(f"Unfamiliar, so unlike the training data: {result.unfamiliar:,} of {result.samples:,}")
    if cut:
        shown["inspection"] = cut.to_dict()
        lines.append(cut.text)
    lines += filter(None, [warning, *result.notes])
    headings, rows = class_table(result)
    return shown, "\n".join([*lines, "", format_table([headings, *rows])] if rows else lines)


def _answer_cells(answer: dict[str, Any]) -> list[str]:
    from lenscast.runtime.decoders.answers import instance_lists
    from lenscast.runtime.decoders.multi_label import labels_text
    from lenscast.runtime.decoders.verdict import Verdict
    from lenscast.runtime.metrics.marks import format_counts

    verdict = [Verdict.from_dict(answer).text] if "passes" in answer else []
    hidden = {"passes", "verdict", "reason", "reasons", "cause", "unfamiliar"} if verdict else set()
    if verdict and "reasons" not in answer:  # a model's likeliest class would seem to contradict its verdict
        hidden |= {"label", "score"}
    formatters: dict[str, Callable[[Any], str]] = {
        "row": "row {}".format,
        "labels": lambda labels: "" if "label" in answer else labels_text(labels),
        "confident": lambda sure: "" if sure else "unsure",
        "unfamiliar": lambda unfamiliar: "unfamiliar" if unfamiliar else "",
        "objects": lambda objects: format_counts(
            " ".join(filter(None, (o.get("label"), o.get("text")))) for o in objects
        ),
        "regions": _areas,
        "code": lambda code: "" if "codes" in instance_lists(answer) else str(code),
        "text_score": lambda score: "",
        "lines": lambda lines: " | ".join(filter(None, (line.get("text") for line in lines))) or f"{len(lines)} lines",
    }
    if "codes" in instance_lists(answer):
        formatters["codes"] = lambda codes: " | ".join(code["text"] for code in codes) or "no code"
    cells = [
        formatters[key](value) if key in formatters else f"{value:.6g}" if isinstance(value, float) else str(value)
        for key, value in answer.items()
        if key not in hidden
        and (key in formatters or not (isinstance(value, dict | list) or (key == "text" and "lines" in answer)))
    ]
    return cells + verdict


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
    good: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="The class of good images. Repeat it for labels that are no defects."),
    ] = None,
    min_area: Annotated[
        list[str] | None, typer.Option(metavar="[CLASS=]PIXELS", help="Ignore smaller defects. Can be repeated.")
    ] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="CLASS=T", help="A class's own threshold. Can be repeated.")
    ] = None,
    review_from: Annotated[
        str | None, typer.Option(metavar="T", help="Send scores from T to the threshold for review; or 'off'.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to what training chose.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show escapes against false rejects, or choose the threshold and rules for predict, eval and later exports."""
    from lenscast.runs.cross_validation import no_skill_of
    from lenscast.runs.report import write_report
    from lenscast.runs.run import Run
    from lenscast.runs.threshold import choose_threshold, reset_threshold, tradeoff_of

    found = Run(run)
    rules = _rule_changes(_rules_of(found), min_area or [], limit or [], review_from) or None
    choosing = (value, max_escapes, max_false_rejects, rules) != (None, None, None, None)
    if reset and choosing:
        raise LenscastError("Either choose a threshold or --reset it.")
    if reset:
        reset_threshold(found)
        write_report(found)
        emit({}, as_json, f"{found.name} answers as it did after training.\n{_EARLIER_BUNDLES}")
        return
    shown: dict[str, object]
    if choosing:
        cut = choose_threshold(
            found, value, good, max_escapes=max_escapes, max_false_rejects=max_false_rejects, rules=rules
        )
        write_report(found)
        shown, lines = (
            {"threshold": value},
            ["The threshold is kept." if value is None else f"The threshold is {value:g}."],
        )
        if cut:
            shown, lines = cut.to_dict(), [cut.text, cut.proof(max_escapes, max_false_rejects), cut.source]
            for rate, asked in (cut.escaped, max_escapes), (cut.rejected, max_false_rejects):
                if asked is not None:
                    shown |= {"proven": rate.high <= asked, "more_needed": rate.more_to_prove(asked)}
    else:
        tradeoff = tradeoff_of(found, good)
        shown = {"balanced": tradeoff.balanced(), "cuts": [tradeoff.at(each).to_dict() for each in _LISTED_THRESHOLDS]}
        lines = [_tradeoff_table(tradeoff)]
    kept, warning = _rules_of(found), no_skill_of(found)
    lines += [*kept.sentences(), warning or "", _EARLIER_BUNDLES * choosing]
    emit(shown | {"rules": vars(kept), "no_skill": warning}, as_json, "\n".join(filter(None, lines)))


def _rules_of(run: "Run") -> "VerdictRules":
    from lenscast.runtime.decoders.verdict import VerdictRules

    signature = run.record.signature
    return signature.details.rules if signature else VerdictRules()


def _rule_changes(stored: "VerdictRules", areas: list[str], limits: list[str], review: str | None) -> dict[str, Any]:
    """The engine reads the numbers. The value 'off' removes a rule."""
    changes: dict[str, Any] = {} if review is None else {"review_from": None if review == "off" else review}
    for key, texts in ("class_min_areas", areas), ("class_thresholds", limits):
        for text in texts:
            name, _, value = (part.strip() for part in text.rpartition("="))
            if name:
                by_class = changes.get(key, getattr(stored, key)) | {name: value}
                changes[key] = {name: value for name, value in by_class.items() if value != "off"}
            elif texts is areas:
                changes["min_area"] = 0 if value == "off" else value
            else:
                raise LenscastError(f"--limit takes a class and its threshold, as in scratch=0.8, and not '{text}'.")
    return changes


def _tradeoff_table(tradeoff: "InspectionCurve") -> str:
    headings = "Threshold", f"Escapes, of {tradeoff.bad:,} bad", f"False rejects, of {tradeoff.good:,} good"
    rows = [(cut.threshold, cut.escaped.cell, cut.rejected.cell) for cut in map(tradeoff.at, _LISTED_THRESHOLDS)]
    best = tradeoff.at(tradeoff.balanced())
    advice = f"The best balance. {best.text}"
    if not (tradeoff.good and tradeoff.bad):
        advice = "To weigh the two, the validation split needs both good images and bad ones."
    return f"{format_table([headings, *rows])}\n\n{advice}\n{best.source}"
