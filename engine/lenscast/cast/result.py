"""The result of an export, and the results that a project's bundles hold."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.wording import listed
from lenscast.project import Project
from lenscast.runtime.bundle import FILE, Bundle
from lenscast.runtime.metrics.evaluation import Evaluation


class Exported(BaseModel):
    target: str
    precision: str
    path: str  # the bundle's folder
    run: str = ""  # the name of the run that it was made from
    status: Literal["verified", "unproven", "converted", "failed"]
    message: str  # the verdict in plain words
    samples: int = 0  # that went through the real runtime, or its stand-in, from their files
    training_samples: int = 0  # FP16 and INT8: of `samples`, the training ones that were added to make enough
    unlabelled_samples: int = 0  # and likewise the unlabelled ones; neither kind counts in `metrics`
    split: Literal["val", "train"] = "val"  # of the other samples; train where no validation sample can be scored
    left_out: int = 0  # samples of the validation split that the model was trained on, which count as training ones
    max_abs_diff: float | None = None  # of raw outputs, against the checkpoint
    relative_error: float | None = None  # the RMS of those differences, over the spread of the checkpoint's outputs
    tolerance: float | None = None  # for fp32 the largest max_abs_diff allowed, else the largest relative_error
    agreement: float | None = None  # share of samples, or of tiles, with the checkpoint's answer
    metric: str = ""  # the one of `metrics` that decides
    metrics: dict[str, float] = {}
    checkpoint_metrics: dict[str, float] = {}
    training_loss: float | None = None  # how much of the metric is lost on `training_samples`, as a fraction
    labelled_agreement: float | None = None  # `agreement` on the labelled samples alone
    unlabelled_agreement: float | None = None
    float_layers: list[str] = []  # INT8: the sensitive layers that had to stay in float
    latency_ms: float | None = None  # median from file to answer, one at a time; None where it cannot run here
    bytes: int = 0  # of the model's files
    provider: str = ""  # the provider that ran it, such as CPUExecutionProvider
    flags_compared: int = 0  # inputs on which the unfamiliarity was compared with the checkpoint's
    flags_changed: int = 0  # those that clearly changed from familiar to unfamiliar, or back
    blank_frames_changed: int = 0  # the same, of three blank frames
    computer: str = ""  # where the latency was measured
    evaluation: Evaluation | None = Field(None, exclude=True, repr=False)  # only until `store_evaluation`
    check_outputs: dict[str, Any] = Field({}, exclude=True, repr=False)  # for the inputs of the check on the device

    def __fspath__(self) -> str:
        return self.path

    @property
    def runs(self) -> bool:
        """Whether its own runtime ran it and showed no fault."""
        return self.status in ("verified", "unproven")

    @property
    def compared(self) -> str:
        """As in '2 validation, 40 training and 8 unlabelled samples'."""
        counts = {"validation": 0, "training": self.training_samples, "unlabelled": self.unlabelled_samples}
        counts["validation" if self.split == "val" else "training"] = self.samples - sum(counts.values())
        kinds = listed(f"{count:,} {kind}" for kind, count in counts.items() if count)
        return f"{kinds} sample{'s' * (self.samples != 1)}"


def store_evaluation(project: Project, result: Exported) -> None:
    """Moves the export's answers to the project's cache. A bundle is handed to others, so it must hold none."""
    evaluation, result.evaluation, path = result.evaluation, None, _evaluation_path(project, result)
    with suppress(OSError, LenscastError):  # the bundle is complete without it
        path.parent.mkdir(parents=True, exist_ok=True)
        if evaluation:
            storage.write_text(path, evaluation.model_dump_json(exclude_defaults=True))


def evaluation_of(project: Project, result: Exported) -> Evaluation | None:
    """What the export answered in its own runtime, or None if that is no longer in the cache."""
    with suppress(OSError, ValidationError):
        return Evaluation.model_validate_json(_evaluation_path(project, result).read_bytes())
    return None


def _evaluation_path(project: Project, result: Exported) -> Path:
    digest = hashlib.sha256(result.model_dump_json(exclude={"path"}).encode()).hexdigest()  # a bundle may move
    return project.cache / "exports" / f"{digest[:16]}.json"


def exports_of(project: Project) -> list[Exported]:
    """The results stored in the bundles under `exports/`, oldest first."""
    results = []
    for path in sorted(project.folder.glob(f"exports/[!.]*/{FILE}"), key=lambda path: path.stat().st_mtime):
        with suppress(LenscastError, ValidationError):
            bundle = Bundle(path.parent)
            results.append(Exported(**bundle.manifest.verification, path=str(bundle.folder)))
    return results
