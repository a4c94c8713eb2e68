"""The quick model for classes: a linear probe, whose leave-one-out predictions show which labels are probably wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress
from lenscast.datasets.proposals import Kind, Proposal
from lenscast.labelling.features import PooledFeatures, View
from lenscast.labelling.quick_model import Prediction, QuickModel, by_class_in_turn
from lenscast.labels.records import Record
from lenscast.models.class_head import ClassHead
from lenscast.project import Project
from lenscast.runtime.decoders.classify import ClassDecoder, split_label
from lenscast.runtime.decoders.outputs import OUTPUT

_MAX_IMAGES = 3000
_MIN_TO_DOUBT = 5  # labelled images of a class; the model knows too little of a class with fewer
_ODDS_TO_DOUBT = 2  # of another class, against the given one


class QuickClassifier(QuickModel):
    features: PooledFeatures

    def __init__(self, project: Project, labelled: Sequence[Record], progress: Progress) -> None:
        self._multi_label = project.config.loss.name == "binary"
        _require_two_classes(labelled)
        self.features = PooledFeatures(project, progress)
        views = [View(record) for record in by_class_in_turn(labelled)[:_MAX_IMAGES]]
        found = list(self.features.of(views, "Looking at the labelled images"))
        _require_two_classes(records := [view.record for view, _ in found])
        self._counts = Counter(record.label for record in records)
        classes = list(
            dict.fromkeys(n for label in project.classes if label in self._counts for n in self._parts(label))
        )
        targets = torch.tensor([[name in self._parts(record.label) for name in classes] for record in records]).float()
        weights = torch.tensor([self._counts[record.label] ** -0.5 for record in records])
        progress("Fitting the quick model", 0, 0)
        self._head = ClassHead(self.features.example, len(classes), self._multi_label, cosine=False)
        held_out = self._head.fit(torch.stack([row for _, row in found]).float(), targets, weights / weights.mean())
        self._held_out = {record.id: logits for record, logits in zip(records, held_out, strict=True)}
        self._decoder = ClassDecoder(
            input=self.features.input.model_dump(),
            classes=classes,
            thresholds={"score": 0.5},
            multi_label=self._multi_label,
        )

    @torch.no_grad()
    def predict(self, records: Sequence[Record]) -> Iterator[Prediction]:
        for (record, _), pooled in self.features.of([View(record) for record in records], "Proposing labels"):
            logits = self._held_out.get(record.id)
            logits = self._head.answer(pooled[None].float()) if logits is None else logits[None]
            (answer,) = self._decoder.answers({OUTPUT: logits.numpy()}, [(record.width, record.height)])
            yield Prediction(record, answer, self.features.embedding(pooled))

    def disagreements(self, record: Record, answer: dict[str, Any]) -> list[Proposal]:
        given, scores = set(self._parts(record.label)), answer["scores"]
        if self._counts[record.label] < _MIN_TO_DOUBT or not (differing := given ^ set(self._parts(answer["label"]))):
            return []
        if self._multi_label:
            score = max(1 - scores[name] if name in given else scores[name] for name in differing)
            against = 1 - score
        else:
            score, against = answer["score"], scores[record.label]
        if score < _ODDS_TO_DOUBT * against:
            return []
        return [Proposal(round(score / (score + against), 4), answer["label"], kind=Kind.MISLABELLED)]

    def _parts(self, label: str | None) -> list[str]:
        return split_label(label or "") if self._multi_label else [label or ""]


def _require_two_classes(records: Sequence[Record]) -> None:
    if len({record.label for record in records}) < 2:
        raise LenscastError("Label a few images of at least two classes first, so that a model can learn from them.")
