"""Stores the current model's answers on a few validation images, which the window shows during training."""

from contextlib import suppress

from lenscast.core import storage
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluation import Evaluation

_PREVIEW_FILE, _PREVIEW_IMAGES = "glimpse.json", 8


def write_glimpse(run: Run, evaluation: Evaluation) -> None:
    """Store the outcomes of the same few images each time, spread evenly over the validation set."""
    outcomes = evaluation.outcomes[:: max(1, len(evaluation.outcomes) // _PREVIEW_IMAGES)][:_PREVIEW_IMAGES]
    preview = evaluation.model_copy(update={"outcomes": outcomes})
    storage.write_text(run.folder / _PREVIEW_FILE, preview.model_dump_json(exclude_defaults=True))


def read_glimpse(run: Run) -> Evaluation | None:
    with suppress(OSError, ValueError):
        return Evaluation.model_validate_json((run.folder / _PREVIEW_FILE).read_bytes())
    return None
