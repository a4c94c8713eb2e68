"""The quick model for objects, masks and lines of text: three small models on a frozen backbone's maps.

Each leaves out one fold of the labelled images. Together they answer for new images. Alone, each answers for its own
fold. Those answers choose the kind of model and its threshold, and show the objects that were probably missed.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lenscast.core.errors import LenscastError
from lenscast.core.images import ImageError
from lenscast.core.parallel import cores, ordered_map
from lenscast.core.progress import Progress
from lenscast.datasets.answer_proposals import answer_to_propose, proposals_from
from lenscast.datasets.loading.samples import SampleReader
from lenscast.datasets.loading.tiling import measure_objects
from lenscast.datasets.proposals import SAME_OBJECT, Kind, Proposal, shape_ious
from lenscast.labelling.features import MapFeatures, View
from lenscast.labelling.foreground import LEVELS, ForegroundProbe
from lenscast.labelling.quick_head import Projection, QuickHead
from lenscast.labelling.quick_model import Prediction, QuickModel, by_class_in_turn
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import LabelKind
from lenscast.models.dense import DenseTask
from lenscast.models.network import named_outputs
from lenscast.project import Project
from lenscast.runtime.decoders.answers import ObjectsAnswer
from lenscast.runtime.decoders.boxes import areas, intersection
from lenscast.runtime.decoders.tiles import roi_window
from lenscast.runtime.signature import Signature, decoder_for

_MAX_IMAGES = 150
_VIEWS, _MAX_VIEWS = 32, 4  # a few labelled images are augmented up to so many views in all, and of each
_FOLDS = 3
_MIN_STEPS, _STEPS_PER_VIEW = 120, 1.2
_THRESHOLDS = np.linspace(0.05, 0.95, 91)
_GOOD_ENOUGH = 0.9  # an out-of-fold F1 of the foreground probe that spares the heads their training
_MIN_TO_DOUBT = 10  # labelled images, and objects found in them
_MAX_COVERED = 0.5  # of a missed object's box, or of a labelled one, by the other

_Predictor = Callable[[Record, Tensor, float | None], dict[str, Any]]  # from an image's projected maps and a threshold


class _Calibration(NamedTuple):
    f1: float = 0
    threshold: float | None = None  # None is the task's own
    doubt_from: float = math.inf  # the score from which an object without a label was probably missed


class QuickDenseModel(QuickModel):
    features: MapFeatures

    def __init__(self, project: Project, labelled: Sequence[Record], progress: Progress) -> None:
        task = project.spec.task(project.config, project.classes)
        assert isinstance(task, DenseTask)
        self._project, self._task, self._progress = project, task, progress
        records = by_class_in_turn(labelled)[:_MAX_IMAGES]
        if not any(map(task.classes_in, records)):
            raise LenscastError("Mark what is to be found in a few images first, so that a model can learn from them.")
        self.features = MapFeatures(project, progress, measure_objects(records, project.spec.label))
        fields = task.signature_fields(project, records)
        self._signature = Signature(
            task=project.task,
            head_version=task.head_version_on(self.features.backbone_name),
            classes=task.output_classes(),
            input=self.features.input,
            **fields,
        )
        self._decoder = decoder_for(self._signature)
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self._load(records)
            self._calibration, self._predictor = max(self._candidates(), key=lambda each: each[0].f1)

    def predict(self, records: Sequence[Record]) -> Iterator[Prediction]:
        for (record, _), maps in self.features.of([View(record) for record in records], "Proposing labels"):
            answer = answer_to_propose(
                partial(self._predictor, record, self._projection(maps)), self._calibration.threshold
            )
            yield Prediction(record, answer, self.features.embedding(maps))

    def disagreements(self, record: Record, answer: dict[str, Any]) -> list[Proposal]:
        if self._calibration.doubt_from == math.inf:
            return []
        known, missed = _boxes([shape.box for shape in record.shapes or ()]), []
        for proposal in proposals_from(self._project, record, answer):
            if proposal.shape and proposal.score >= self._calibration.doubt_from:
                box = np.array(proposal.shape.box)
                if not (intersection(box, known) > _MAX_COVERED * np.minimum(areas(box), areas(known))).any():
                    proposal.kind = Kind.MISSED
                    missed.append(proposal)
        return missed

    def _load(self, records: list[Record]) -> None:
        """Sets the views of the labelled images with their samples, inputs and folds."""
        reader, count = SampleReader(self._project), min(max(_VIEWS // len(records), 1), _MAX_VIEWS)

        def framed(record: Record) -> list[Sample]:
            try:
                sample = reader(record, self.features.min_side)
            except ImageError:
                return []
            return [self.features.framed(sample, View(record, number)) for number in range(count)]

        samples = dict(zip((record.id for record in records), ordered_map(framed, records, cores()), strict=True))
        views = [View(record, number) for record in records for number in range(len(samples[record.id]))]
        if not (found := list(self.features.of(views, "Looking at the labelled images"))):
            raise LenscastError("None of the labelled images can be read. Check that their folder is still there.")
        self._views = [view for view, _ in found]
        self._samples = [samples[view.record.id][view.number] for view in self._views]
        self._projection = Projection([maps for _, maps in found])
        self._inputs = torch.stack([self._projection(maps) for _, maps in found])
        read = [view.record for view in self._views if not view.number]
        by_classes = sorted(read, key=lambda record: sorted(self._task.classes_in(record)))
        # With marks in very few images, leaving some out would leave too little to learn from.
        self._has_folds = sum(bool(self._task.classes_in(record)) for record in read) >= _FOLDS
        self._fold_of = {each.id: place % _FOLDS for place, each in enumerate(by_classes) if self._has_folds}
        folds = np.array([self._fold_of.get(view.record.id, -1) for view in self._views])
        self._training_rows = [np.flatnonzero(folds != fold) for fold in range(_FOLDS if self._has_folds else 1)]

    def _candidates(self) -> Iterator[tuple[_Calibration, _Predictor]]:
        kind, found = self._project.spec.label, []
        if kind == LabelKind.BOXES and self._has_folds and not self._signature.details.points:
            probes = [self._fit_probe(rows) for rows in (*self._training_rows, np.arange(len(self._views)))]
            predictors = [partial(self._probe_answer, probes, level) for level in LEVELS]
            found = [(self._calibrate(predictor), predictor) for predictor in predictors]
        if all(calibration.f1 < _GOOD_ENOUGH for calibration, _ in found):
            predictor = partial(self._head_answer, self._fit_heads())
            yield (
                self._calibrate(predictor) if self._has_folds and kind != LabelKind.MASK else _Calibration(),
                predictor,
            )
        yield from found

    def _fit_probe(self, rows: NDArray[np.intp]) -> ForegroundProbe:
        return ForegroundProbe(self._inputs[rows], [self._samples[row] for row in rows], self._signature.classes)

    def _probe_answer(
        self, probes: list[ForegroundProbe], level: float, record: Record, inputs: Tensor, threshold: float | None
    ) -> dict[str, Any]:
        """The last probe has seen every fold."""
        window = roi_window(self.features.input.region, record.width, record.height)
        objects = probes[self._fold_of.get(record.id, -1)].objects(inputs, window, level)
        return ObjectsAnswer(objects=[each for each in objects if (each.score or 0) >= (threshold or 0)]).to_dict()

    def _fit_heads(self) -> list[QuickHead]:
        example, (_, height, width) = self.features.example, self.features.input.shape
        with torch.no_grad():
            untrained = self._task.head(example, self._signature).eval()(example, torch.zeros(1, 3, height, width))
        targets, heads = self._task.targets(self._samples, self._signature), []
        steps, done = round(_MIN_STEPS + _STEPS_PER_VIEW * len(self._views)), itertools.count()

        def report() -> None:
            self._progress("Fitting the quick model", next(done), steps * len(self._training_rows))

        for rows in self._training_rows:
            heads.append(QuickHead(self._inputs.shape[1:], untrained))
            heads[-1].fit(self._inputs[rows], targets[rows], self._task.criterion(), steps, report)
        return heads

    @torch.no_grad()
    def _head_answer(
        self, heads: list[QuickHead], record: Record, inputs: Tensor, threshold: float | None
    ) -> dict[str, Any]:
        unbiased = [heads[self._fold_of[record.id]]] if record.id in self._fold_of else heads
        results = [named_outputs(head(inputs[None])) for head in unbiased]
        outputs = {name: torch.stack([each[name] for each in results]).mean(0).numpy() for name in results[0]}
        return self._decoder.answers(outputs, [(record.width, record.height)], threshold)[0]

    def _calibrate(self, predictor: _Predictor) -> _Calibration:
        """The threshold is in the middle of those at which the out-of-fold F1 is nearly at its best."""
        images, found = [(view.record, row) for row, view in enumerate(self._views) if not view.number], []
        for record, row in images:
            answer = predictor(record, self._inputs[row], float(_THRESHOLDS[0]))
            found += _matched(record, proposals_from(self._project, record, answer), self._project.spec.label)
        if not any(right for _, right in found):
            return _Calibration()
        scores, right = np.array(found).T
        objects = sum(not shape.ignore for record, _ in images for shape in record.shapes or ())
        kept = scores >= _THRESHOLDS[:, None]
        f1 = 2 * (kept @ right) / (kept.sum(1) + objects)
        threshold = float(np.median(_THRESHOLDS[f1 >= 0.97 * f1.max()]))
        if min(len(images), right.sum()) < _MIN_TO_DOUBT:
            return _Calibration(f1.max(), threshold)
        return _Calibration(f1.max(), threshold, max(threshold, float(np.percentile(scores[right > 0], 25))))


def _matched(record: Record, proposals: list[Proposal], kind: LabelKind) -> list[tuple[float, bool]]:
    """Each proposed object's score, and whether it is the best for a labelled one."""
    shapes = record.shapes or []
    free, found = np.ones(len(shapes), bool), []
    for proposal in sorted(proposals, key=lambda each: -each.score):
        if not proposal.shape:
            continue
        eligible = np.array([shape.label == proposal.label or shape.ignore for shape in shapes], bool) & free
        overlaps = shape_ious(proposal.shape, shapes, record, kind) * eligible
        if overlaps.max(initial=0) < SAME_OBJECT:
            found.append((proposal.score, False))
        elif not shapes[overlaps.argmax()].ignore:
            free[overlaps.argmax()] = False
            found.append((proposal.score, True))
    return found


def _boxes(boxes: list[list[float]]) -> NDArray[np.float64]:
    return np.array(boxes, float).reshape(-1, 4)
