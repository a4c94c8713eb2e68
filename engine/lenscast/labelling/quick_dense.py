"""The quick model for boxes, masks and lines of text: small heads on a frozen backbone's maps.

Each head leaves out one fold of the labelled images. Together they answer for new images. Alone, each gives out-of-fold
answers for its fold, which choose the threshold and show the objects that were probably missed.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.dinov2 import STRIDE
from lenscast.core.errors import LenscastError
from lenscast.core.images import ImageError
from lenscast.core.parallel import cores, ordered_map
from lenscast.core.progress import Progress
from lenscast.datasets.answer_proposals import proposals_from
from lenscast.datasets.loading.samples import SampleReader
from lenscast.datasets.loading.tiling import measure_objects
from lenscast.datasets.proposals import SAME_OBJECT, Kind, Proposal
from lenscast.labelling.features import MapFeatures, View
from lenscast.labelling.quick_model import Prediction, QuickModel, by_class_in_turn
from lenscast.labels.records import Record
from lenscast.labels.task_spec import LabelKind
from lenscast.models.dense import DenseTask
from lenscast.models.solvers import Adam
from lenscast.project import Project
from lenscast.runtime.decoders.boxes import areas, intersection, iou
from lenscast.runtime.decoders.outputs import OUTPUT
from lenscast.runtime.signature import Signature, decoder_for

_MAX_IMAGES = 150
_VIEWS, _MAX_VIEWS = 80, 4  # a few labelled images are augmented up to so many views in all, and of each
_FOLDS = 3
_COMPONENTS, _WIDTH = 192, 64  # channels of the maps after PCA, and of a head
_PCA_CELLS = 12_000
_STEPS, _BATCH, _LR = 150, 4, 6e-3
_WHITEN = 0.1
_DROPOUT = 0.1
_MIN_SCORE = 0.05
_MIN_TO_DOUBT = 10  # labelled images, and objects found in them
_MAX_COVERED = 0.5  # of a missed object's box, or of a labelled one, by the other


class QuickHead(nn.Module):
    """It has the outputs of the task's own head, so the task's loss and decoder apply."""

    def __init__(self, inputs: int, prior: Tensor, upscale: int) -> None:
        super().__init__()
        self.upscale, self.prior = upscale, prior[:, None, None]
        self.stem = nn.Conv2d(inputs, _WIDTH, 1)
        self.blocks = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=step, dilation=step) for step in (1, 3))
        self.coarse, self.fine = nn.Conv2d(_WIDTH, len(prior), 1), nn.Conv2d(_WIDTH, len(prior) * upscale**2, 1)
        for parameter in *self.coarse.parameters(), *self.fine.parameters():
            nn.init.zeros_(parameter)

    def forward(self, maps: Tensor) -> Tensor:
        """From N, C, H, W to N, outputs, H * upscale, W * upscale."""
        hidden = functional.gelu(self.stem(functional.dropout2d(maps, _DROPOUT, self.training)))
        for block in self.blocks:
            hidden = hidden + functional.gelu(block(functional.group_norm(hidden, 1)))
        coarse = functional.interpolate(self.coarse(hidden), scale_factor=float(self.upscale), mode="bilinear")
        return self.prior + coarse + functional.pixel_shuffle(self.fine(hidden), self.upscale)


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
            task=project.task, classes=task.output_classes(), input=self.features.input, **fields
        )
        self._decoder = decoder_for(self._signature)
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self._fit(records)
        self._threshold: float | None = None
        self._doubt_from = math.inf  # the score from which an object without a label was probably missed
        if project.spec.label != LabelKind.MASK and len(self._heads) > 1:
            self._choose_thresholds(records)

    @torch.no_grad()
    def predict(self, records: Sequence[Record]) -> Iterator[Prediction]:
        for (record, _), maps in self.features.of([View(record) for record in records], "Proposing labels"):
            heads = [self._heads[self._fold_of[record.id]]] if record.id in self._fold_of else self._heads
            inputs = self._projected(maps)[None]
            outputs = {OUTPUT: torch.stack([head(inputs) for head in heads]).mean(0).numpy()}
            (answer,) = self._decoder.answers(outputs, [(record.width, record.height)], self._threshold)
            yield Prediction(record, answer, self.features.embedding(maps))

    def disagreements(self, record: Record, answer: dict[str, Any]) -> list[Proposal]:
        if self._doubt_from == math.inf:
            return []
        known, missed = _boxes([shape.box for shape in record.shapes or ()]), []
        for proposal in proposals_from(self._project, record, answer):
            if proposal.shape and proposal.score >= self._doubt_from:
                box = np.array(proposal.shape.box)
                if not (intersection(box, known) > _MAX_COVERED * np.minimum(areas(box), areas(known))).any():
                    proposal.kind = Kind.MISSED
                    missed.append(proposal)
        return missed

    def _fit(self, records: list[Record]) -> None:
        targets = {
            key: value for each in ordered_map(self._targets_by(records), records, cores()) for key, value in each
        }
        views = [View(record, number) for record in records for number in range(_MAX_VIEWS)]
        views = [view for view in views if (view.record.id, view.number) in targets]
        found = list(self.features.of(views, "Looking at the labelled images"))
        if not found:
            raise LenscastError("None of the labelled images can be read. Check that their folder is still there.")
        self._fit_projection([maps for _, maps in found])
        inputs = torch.stack([self._projected(maps) for _, maps in found]).contiguous(memory_format=torch.channels_last)
        wanted = torch.cat([targets[view.record.id, view.number] for view, _ in found])
        ids = list(dict.fromkeys(view.record.id for view, _ in found))
        by_classes = sorted(records, key=lambda record: sorted(self._task.classes_in(record)))
        folds = _FOLDS if len(ids) >= 2 * _FOLDS else 1
        self._fold_of = {record.id: place % folds for place, record in enumerate(by_classes)}
        fold_of_view = torch.tensor([self._fold_of[view.record.id] for view, _ in found])
        rows = [(fold_of_view != fold if folds > 1 else fold_of_view == 0).nonzero()[:, 0] for fold in range(folds)]
        self._heads = [self._fit_head(inputs, wanted, each, fold, folds) for fold, each in enumerate(rows)]

    def _targets_by(self, records: list[Record]) -> Any:
        reader, count = SampleReader(self._project), min(max(_VIEWS // len(records), 1), _MAX_VIEWS)

        def targets(record: Record) -> list[tuple[tuple[int, int], Tensor]]:
            try:
                sample = reader(record, self.features.min_side)
            except ImageError:
                return []
            framed = (self.features.framed(sample, View(record, number)) for number in range(count))
            return [((record.id, n), self._task.targets([each], self._signature)) for n, each in enumerate(framed)]

        return targets

    def _fit_projection(self, maps: list[Tensor]) -> None:
        """PCA, half whitened: rare patterns count for more, and noise is not blown up."""
        cells = [each.flatten(0, 1) for each in maps]
        sample = torch.cat([each[torch.randperm(len(each))[: _PCA_CELLS // len(maps) + 1]] for each in cells]).float()
        self._mean, spread = sample.mean(0), sample.std(0) + 1e-3
        _, values, directions = torch.svd_lowrank((sample - self._mean) / spread, min(_COMPONENTS, *sample.shape))
        variances = values.square() / len(sample) + 1e-4
        gains = variances**-_WHITEN
        self._projection = directions * gains / (variances * gains**2).mean().sqrt() / spread[:, None]

    def _projected(self, maps: Tensor) -> Tensor:
        return ((maps.float() - self._mean) @ self._projection).permute(2, 0, 1)

    def _fit_head(self, inputs: Tensor, targets: Tensor, rows: Tensor, fold: int, folds: int) -> QuickHead:
        with torch.no_grad():
            blank = torch.zeros(1, *self.features.input.shape)
            untrained = self._task.head(self.features.example, self._signature).eval()(self.features.example, blank)[0]
        upscale = STRIDE * untrained.shape[1] // self.features.input.height
        head = QuickHead(inputs.shape[1], untrained.mean((1, 2)), upscale).to(memory_format=torch.channels_last)
        optimizer, criterion = Adam(head.parameters(), 0), self._task.criterion()
        order = torch.cat([rows[torch.randperm(len(rows))] for _ in range(_STEPS * _BATCH // len(rows) + 1)])
        for step, batch in enumerate(order.split(_BATCH)[:_STEPS]):
            self._progress("Fitting the quick model", fold * _STEPS + step, folds * _STEPS)
            optimizer.zero_grad()
            criterion(head(inputs[batch]), targets[batch]).backward()
            optimizer.param_groups[0]["lr"] = _LR * min((step + 1) / 10, 1 - step / _STEPS)
            optimizer.step()
        return head.eval()

    def _choose_thresholds(self, records: list[Record]) -> None:
        """Takes the middle of the scores at which the out-of-fold F1 is nearly at its best."""
        self._threshold, found = _MIN_SCORE, []
        for record, answer, _ in self.predict(records):
            found += _matched(record, proposals_from(self._project, record, answer))
        self._threshold = None
        if not any(right for _, right in found):
            return
        scores, right = np.array(sorted(found, reverse=True)).T
        objects = sum(not shape.ignore for record in records for shape in record.shapes or ())
        levels = np.linspace(_MIN_SCORE, 0.95, 91)
        kept = scores >= levels[:, None]
        f1 = 2 * (kept @ right) / (kept.sum(1) + objects)
        self._threshold = float(np.median(levels[f1 >= 0.97 * f1.max()]))
        if min(len(records), right.sum()) >= _MIN_TO_DOUBT:
            self._doubt_from = max(self._threshold, float(np.percentile(scores[right > 0], 25)))


def _matched(record: Record, proposals: list[Proposal]) -> list[tuple[float, bool]]:
    """Each proposed object's score, and whether it is the best for a labelled one."""
    shapes = record.shapes or []
    boxes, free, found = _boxes([shape.box for shape in shapes]), np.ones(len(shapes), bool), []
    for proposal in sorted(proposals, key=lambda each: -each.score):
        if not proposal.shape:
            continue
        eligible = np.array([shape.label == proposal.label or shape.ignore for shape in shapes], bool) & free
        overlaps = iou(np.array(proposal.shape.box), boxes) * eligible
        if overlaps.max(initial=0) < SAME_OBJECT:
            found.append((proposal.score, False))
        elif not shapes[overlaps.argmax()].ignore:
            free[overlaps.argmax()] = False
            found.append((proposal.score, True))
    return found


def _boxes(boxes: list[list[float]]) -> NDArray[np.float64]:
    return np.array(boxes, float).reshape(-1, 4)
