"""The command that weighs escapes against false rejects, and keeps a threshold with a run."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lenscast.core.errors import LenscastError
from lenscast_studio.terminal import JsonFlag, emit, table

if TYPE_CHECKING:
    from lenscast.runtime.metrics.inspection import Tradeoff

_SHOWN = 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99


def threshold(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")],
    value: Annotated[float | None, typer.Argument(metavar="[T]", help="From 0 to 1.")] = None,
    max_escapes: Annotated[float | None, typer.Option(metavar="SHARE", help="Of the bad pictures, as 0.01.")] = None,
    max_false_rejects: Annotated[float | None, typer.Option(metavar="SHARE", help="Of the good pictures.")] = None,
    good: Annotated[str | None, typer.Option(metavar="CLASS", help="A classifier's class of good pictures.")] = None,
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
        cuts = [asdict(tradeoff.at(each)) for each in _SHOWN]
        emit({"balanced": tradeoff.balanced(), "cuts": cuts}, as_json, lambda: _listing(tradeoff))
        return
    shown: dict[str, object]
    if reset:
        reset_threshold(found)
        shown, words = {}, f"{found.name} answers as it did after training."
    else:
        cut = choose_threshold(found, value, good, max_escapes=max_escapes, max_false_rejects=max_false_rejects)
        shown = asdict(cut) if cut else {"threshold": value}
        words = cut.text if cut else f"The threshold is {value:g}."
    write_report(found)
    emit(shown, as_json, f"{words}\nBundles that were exported before keep their own threshold.")


def _listing(tradeoff: "Tradeoff") -> str:
    def cell(count: int, share: float | None) -> str:
        return "–" if share is None else f"{count:,} ({share:.1%})"

    headings = "Threshold", f"Escapes, of {tradeoff.bad:,} bad", f"False rejects, of {tradeoff.good:,} good"
    rows = [
        (cut.threshold, cell(cut.escapes, cut.escape_rate), cell(cut.false_rejects, cut.false_reject_rate))
        for cut in map(tradeoff.at, _SHOWN)
    ]
    advice = f"The best balance: {tradeoff.at(tradeoff.balanced()).text}"
    if not (tradeoff.good and tradeoff.bad):
        advice = "To weigh the two, the validation split needs both good pictures and bad ones."
    return f"{table([headings, *rows])}\n\n{advice}"
