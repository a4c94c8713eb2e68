"""The models that shrinking has tried, the budget that they should meet, and the choice among them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from lenscast.cast.destinations import destination
from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.wording import listed
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import Evaluator
from lenscast.runtime.metrics.review import metric_text, metric_title

MINUTES = 12  # that shrinking takes at most, by default
_FILE = "shrink.json"
_DEFAULT_PLACE = "raspberry"
_MIN_LEAD = 0.01  # of the metric
_SAME_EXCESS = 1.1  # models that miss a budget within this ratio of each other are equally near


class Cost(BaseModel):
    latency_ms: float = 0  # median from file to answer, in ONNX Runtime; 0 until it is timed
    bytes: int = 0  # of the ONNX file
    gflop: float = 0  # for one input


class Budget(BaseModel):
    max_ms: float | None = None
    max_mb: float | None = None
    max_gflop: float | None = None  # stands in for a latency on a device that cannot be timed here

    @classmethod
    def of(cls, place: str | None, max_ms: float | None = None, max_mb: float | None = None) -> "Budget":
        """The limits that are given replace those of the place. With none at all, it is that of a Raspberry Pi."""
        for name, value in ("latency", max_ms), ("size", max_mb):
            if value is not None and not 0 < value < math.inf:
                raise LenscastError(f"A limit on the {name} should be a number above 0, not {value:g}.")
        if not place and (max_ms or max_mb):
            return cls(max_ms=max_ms, max_mb=max_mb)
        usual = destination(place or _DEFAULT_PLACE)
        return cls(max_ms=max_ms, max_mb=max_mb or usual.max_mb, max_gflop=None if max_ms else usual.max_gflop)

    def excess(self, cost: Cost) -> float:
        """The largest ratio of a figure to its limit. Up to 1, the budget is met."""
        pairs = (cost.latency_ms, self.max_ms), (cost.bytes / 1e6, self.max_mb), (cost.gflop, self.max_gflop)
        return max((figure / limit for figure, limit in pairs if limit), default=0)

    def nearest(self, costs: Sequence[Cost]) -> int:
        """Returns the index of the first that meets the budget, or else of the first that is about as near as any."""
        excesses = list(map(self.excess, costs))
        allowed = 1 if min(excesses) <= 1 else _SAME_EXCESS * min(excesses)
        return next(at for at, excess in enumerate(excesses) if excess <= allowed)

    @property
    def text(self) -> str:
        limits = (self.max_ms, "ms"), (self.max_mb, "MB"), (self.max_gflop, "GFLOP")
        return listed(f"{limit:g} {unit}" for limit, unit in limits if limit) or "no limit"


class Candidate(Cost):
    backbone: str
    image_size: int | None
    blocks: int | None = None  # of the backbone that are kept, if not all
    precision: str = "fp32"
    metrics: dict[str, float] = {}  # on the validation samples
    meets_budget: bool = False
    fault: str = ""  # why its export would fail
    run: str = ""  # the name of its run, once it has one
    source: str = ""  # the run that it is derived from without training, as `core.teacher` names it
    settings: dict[str, Any] = {}  # which derive it

    def title(self, backbone: str = "") -> str:
        """As in 'dinov2-small, 6 blocks, 112 px, INT8'."""
        size = self.image_size and f"{self.image_size} px"
        parts = backbone or self.backbone, self.blocks and f"{self.blocks} blocks", size
        return ", ".join(map(str, filter(None, (*parts, self.precision == "int8" and "INT8"))))


class Shrunk(BaseModel):
    """What `shrink` returns. The figures without a prefix are those of the chosen candidate."""

    run: str = ""  # the new run's folder
    teacher: str  # the teacher's
    metrics: dict[str, float] = {}
    teacher_metrics: dict[str, float]
    latency_ms: float = 0
    teacher_latency_ms: float
    bytes: int = 0
    teacher_bytes: int
    precision: str = "fp32"
    meets_budget: bool = False
    message: str = ""
    metric: str
    samples: int  # that the metrics are of
    computer: str  # where the latencies were measured
    budget: Budget
    candidates: list[Candidate]
    chosen: int = 0  # its index
    notes: list[str] = []

    def __fspath__(self) -> str:
        return self.run

    def choose(self, index: int, run: Run) -> None:
        """Makes this the result for a candidate, and stores it in the candidate's run."""
        chosen, self.chosen, self.run = self.candidates[index], index, str(run.folder)
        chosen.run, self.precision, self.meets_budget = run.name, chosen.precision, chosen.meets_budget
        self.metrics, self.latency_ms, self.bytes = chosen.metrics, chosen.latency_ms, chosen.bytes
        self.message = self.describe(chosen)
        storage.write_text(run.folder / _FILE, self.model_dump_json(indent=2))

    def describe(self, candidate: Candidate, backbone: str = "") -> str:
        speed, title = self.teacher_latency_ms / candidate.latency_ms, candidate.title(backbone)
        score, before = (
            metric_text(self.metric, each[self.metric]) for each in (candidate.metrics, self.teacher_metrics)
        )
        figures = (
            f"{title}: {candidate.latency_ms:,.1f} ms and {candidate.bytes / 1e6:,.1f} MB, {speed:.1f} times as fast "
            f"as its teacher. {metric_title(self.metric)} {score} against {before}."
        )
        if candidate.fault or candidate.meets_budget:
            return f"{figures} {candidate.fault}".strip()
        if any(each.meets_budget and not each.fault for each in self.candidates):
            return f"{figures} It does not meet the budget of {self.budget.text}."
        return f"No model meets the budget of {self.budget.text}. {figures}"

    @staticmethod
    def of(run: Run) -> "Shrunk | None":
        with suppress(OSError, ValidationError):
            return Shrunk.model_validate_json((run.folder / _FILE).read_bytes())
        return None


def preselect(candidates: Sequence[Candidate], budget: Budget, evaluator: Evaluator, samples: int) -> int:
    """Returns the index of the best candidate within the budget, or else of the nearest.

    They come in order of preference. Among several, one wins by luck, so a later one has to lead by a standard error.
    Without the main metric, as with no bad picture, a model that finds nothing would score best, and the order decides.
    """
    usable = [at for at, each in enumerate(candidates) if not each.fault]
    best = usable[budget.nearest([candidates[at] for at in usable])]
    for at in usable:
        leader, other = candidates[best].metrics, candidates[at].metrics
        if candidates[at].meets_budget and evaluator.metric in leader:
            score = min(max(leader[evaluator.metric], 0), 1)
            lead = max(_MIN_LEAD, math.sqrt(score * (1 - score) / samples))
            best = at if evaluator.points_lost(other, leader) > lead else best
    return best


def too_heavy(run: Run, place: str) -> str | None:
    """Tells why a run's model of images does not suit a place, judged by its weights and its arithmetic."""
    plan, budget = run.record.plan, Budget.of(place)
    if not (budget.max_mb and plan and plan.image_size and run.has_model):
        return None
    config, stored = run.config, Shrunk.of(run)
    size = run.model_path.stat().st_size // (4 if config.core.qat or config.cast.precision == "int8" else 1)
    cost = Cost(bytes=stored.bytes if stored else size, gflop=plan.gflop + plan.head_gflop)
    if budget.excess(cost) <= 1:
        return None
    return (
        f"At {cost.bytes / 1e6:,.0f} MB and {cost.gflop:,.1f} GFLOP, {run.name} is heavy for "
        f"{destination(place).device}, which suits up to {budget.text}."
    )
