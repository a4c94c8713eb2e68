"""What scoring a model on labelled samples gives. A task fills the parts that it has."""

from pydantic import BaseModel


class ClassFigures(BaseModel):
    name: str
    samples: int
    precision: float
    recall: float
    f1: float


class Outcome(BaseModel):
    """One sample's label beside the model's answer: class names, or numbers for a regression."""

    file: str
    id: int = 0  # in the project's index
    truth: str | float
    answer: str | float
    score: float | None = None  # the model's confidence in its answer
    scores: dict[str, float] = {}  # of the likeliest classes and the true one
    loss: float = 0  # larger is worse


class Evaluation(BaseModel):
    samples: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = {}  # 95% confidence, by metric
    classes: list[ClassFigures] = []
    confusion: list[list[int]] = []  # a row for each true class, a column for each answer
    outcomes: list[Outcome] = []
