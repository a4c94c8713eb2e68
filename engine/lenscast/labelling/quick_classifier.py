"""The quick model for classes: a linear probe, whose leave-one-out predictions show which labels are probably wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch

from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress
from lenscast.datasets.proposals import Kind, Proposal
from lenscast.labelling.features import PooledFeatures, View
from lenscast.labelling.quick_model import Prediction, QuickModel, by_class_in_turn
from lenscast.labels.records import Record
from lenscast.models.class_head import ClassHead
from lenscast.models.task import balancing_weights
from lenscast.project import Project
from lenscast.runtime.decoders.base import Decoder
from lenscast.runtime.decoders.classify import ClassDecoder
from lenscast.runtime.decoders.multi_label import LabelsDecoder
from lenscast.runtime.decoders.outputs import OUTPUT

_MAX_IMAGES = 3000
_MIN_TO_DOUBT = 5  # labelled images of a class; the model knows too little of a class with fewer
_ODDS_TO_DOUBT = 2  # of another class, against the given one
_SURE_OF_LABEL = 0.85  # an image has a chance to be doubted for each of its labels, so each needs better odds


class QuickClassifier(QuickModel):
    features: PooledFeatures
    _decoder_class: ClassVar[type[Decoder]] = ClassDecoder
    _too_few = "Label a few images of at least two classes first, so that a model can learn from them."

    def __init__(self, project: Project, labelled: Sequence[Record], progress: Progress) -> None:
        self._require_variety(labelled)
        self.features = PooledFeatures(project, progress)
        views = [View(record) for record in by_class_in_turn(labelled)[:_MAX_IMAGES]]
        found = list(self.features.of(views, "Looking at the labelled images"))
        self._require_variety(records := [view.record for view, _ in found])
        self._counts = Counter(name for record in records for name in record.image_classes)
        classes = [name for name in project.classes if name in self._counts]
        targets = torch.tensor([[name in record.image_classes for name in classes] for record in records]).float()
        weights = torch.from_numpy(balancing_weights(records, 0.5)).float()
        progress("Fitting the quick model", 0, 0)
        self._head = ClassHead(self.features.example, len(classes), self._decoder_class is LabelsDecoder, cosine=False)
        held_out = self._head.fit(torch.stack([row for _, row in found]).float(), targets, weights)
        self._held_out = {record.id: logits for record, logits in zip(records, held_out, strict=True)}
        self._decoder = self._decoder_class(
            input=self.features.input.model_dump(),
            classes=classes,
            thresholds={"score": 0.5},
            head_version=project.spec.head_version,
        )

    @torch.no_grad()
    def predict(self, records: Sequence[Record]) -> Iterator[Prediction]:
        for (record, _), pooled in self.features.of([View(record) for record in records], "Proposing labels"):
            logits = self._held_out.get(record.id)
            logits = self._head.answer(pooled[None].float()) if logits is None else logits[None]
            (answer,) = self._decoder.answers({OUTPUT: logits.numpy()}, [(record.width, record.height)])
            yield Prediction(record, answer, self.features.embedding(pooled))

    def disagreements(self, record: Record, answer: dict[str, Any]) -> list[Proposal]:
        if self._counts[record.label or ""] < _MIN_TO_DOUBT:
            return []
        score, against = answer["score"], answer["scores"][record.label]
        if score < _ODDS_TO_DOUBT * against:
            return []
        return [Proposal(round(score / (score + against), 4), answer["label"], kind=Kind.MISLABELLED)]

    def _require_variety(self, records: Sequence[Record]) -> None:
        if len({record.image_classes for record in records}) < 2:
            raise LenscastError(self._too_few)


class QuickMultiLabel(QuickClassifier):
    _decoder_class = LabelsDecoder
    _too_few = "Label a few images first, some with a label and some without it, so that a model can learn from them."

    def disagreements(self, record: Record, answer: dict[str, Any]) -> list[Proposal]:
        """It proposes the given set with only those labels changed of which the model is sure."""
        given = set(record.image_classes)
        doubts = {
            name: doubt
            for name, score in answer["scores"].items()
            if (doubt := abs((name in given) - score)) >= _SURE_OF_LABEL
            and min(self._counts[name], len(self._held_out) - self._counts[name]) >= _MIN_TO_DOUBT
        }
        labels = sorted(given ^ doubts.keys())
        return [Proposal(round(max(doubts.values()), 4), labels=labels, kind=Kind.MISLABELLED)] if doubts else []
