"""What the model of the moment says about a few validation pictures, for the window to draw while it trains."""

from contextlib import suppress

from lenscast.core import storage
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluation import Evaluation

_FILE, _PICTURES = "glimpse.json", 8


def write_glimpse(run: Run, evaluation: Evaluation) -> None:
    """Always of the same pictures, spread over those that were scored."""
    outcomes = evaluation.outcomes[:: max(1, len(evaluation.outcomes) // _PICTURES)][:_PICTURES]
    glimpse = evaluation.model_copy(update={"outcomes": outcomes})
    storage.write_text(run.folder / _FILE, glimpse.model_dump_json(exclude_defaults=True))


def read_glimpse(run: Run) -> Evaluation | None:
    with suppress(OSError, ValueError):
        return Evaluation.model_validate_json((run.folder / _FILE).read_bytes())
    return None
