"""The result of scoring a model on labelled samples. An evaluator fills the parts that apply to it."""

from typing import Literal

from pydantic import BaseModel

from lenscast.runtime.decoders.verdict import Finding
from lenscast.runtime.metrics.rates import Rate

Verdict = Literal["right", "missed", "false", "wrong class", "badly placed", "misread", "ignored"]


class ClassMetrics(BaseModel):
    name: str
    samples: int
    precision: float
    recall: float
    f1: float
    predicted: int | None = None  # how often the model named it; None for pixels, and in runs of release 0.1.0
    metrics: dict[str, float] = {}  # what else the task has by class, such as ap50 or iou

    @property
    def rates(self) -> dict[str, Rate]:
        """Precision and recall with their counts. Those of pixels have none, since pixels are not independent."""
        if "iou" in self.metrics:
            return {}
        hits = round(self.recall * self.samples)
        predicted = round(hits / self.precision) if self.precision else self.predicted or 0
        return {"precision": Rate(hits, predicted), "recall": Rate(hits, self.samples)}


class Mark(BaseModel):
    """An object or a region, labelled or found, in pixels of the upright picture."""

    label: str
    box: list[float]  # x1, y1, x2, y2
    polygons: list[list[float]] = []  # outlines, each x1, y1, x2, y2, ...; one inside another is a hole
    points: list[list[float]] = []  # keypoints, each x, y
    area: int | None = None  # of a region, in pixels
    score: float | None = None  # of what the model found
    text: str | None = None  # of a line, as labelled or as read, if the model reads
    verdict: Verdict = "right"
    match: int | None = None  # of a found object: which of the labelled marks it is about


class Outcome(BaseModel):
    """One sample's label beside the model's answer: class names, texts, numbers, or a summary of the marks."""

    file: str
    id: int = 0  # in the project's index
    truth: str | float
    answer: str | float
    score: float | None = None  # the model's confidence in its answer
    scores: dict[str, float] = {}  # of the likeliest classes and the true one
    labels: list[str] | None = None  # for a multi-label model, the set that `truth` spells out
    named: list[str] | None = None  # and that of `answer`
    loss: float = 0  # larger is worse
    labelled: list[Mark] = []
    found: list[Mark] = []
    alarm: float | None = None  # for inspection: the picture is rejected at any threshold up to this
    findings: list[Finding] | None = None  # what a verdict with areas or limits by class needs; else `found` is used
    bad: bool | None = None  # True if it holds a defect that is not in `labelled`, since the model lacks its class
    unfamiliar: bool = False  # it is then rejected at every threshold


class Evaluation(BaseModel):
    samples: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = {}  # 95% confidence, by metric
    classes: list[ClassMetrics] = []
    confusion: list[list[int]] = []  # a row for each true class, a column for each answer
    errors: dict[str, int] = {}  # how many of each verdict other than right and ignored
    threshold: float | None = None  # a found mark counts from this score up; weaker ones are kept for other thresholds
    left_out: int = 0  # samples that were not scored, since the model has learnt from them
    trained_on: int = 0  # those that were scored all the same, as the train split's are
    unfamiliar: int | None = None  # how many samples were unfamiliar; None if the model cannot tell
    stage: str = ""  # of training, whose weights were scored
    folds: int = 0  # if the outcomes come from cross-validation
    notes: list[str] = []  # what was left unscored, and why
    outcomes: list[Outcome] = []

    @property
    def rates(self) -> dict[str, Rate]:
        """The metrics that are a count out of a total."""
        rates: dict[str, Rate] = {
            name: Rate(round(self.metrics[name] * self.samples), self.samples)
            for name in ("accuracy", "word_accuracy")
            if name in self.metrics
        }
        for name in ("precision", "recall"):
            if name in self.metrics and (parts := [each.rates[name] for each in self.classes if each.rates]):
                rates[name] = Rate(*map(sum, zip(*parts, strict=True)))
        for name, bad in ("specificity", False), ("sensitivity", True):
            if name in self.metrics and (total := sum(bool(each.labelled) == bad for each in self.outcomes)):
                rates[name] = Rate(round(self.metrics[name] * total), total)
        return rates
