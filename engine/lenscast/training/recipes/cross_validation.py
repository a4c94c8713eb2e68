"""Cross-validates the linear probe where the validation split is too small to tell how good it is."""

import copy
from collections import Counter

import numpy as np
import torch
from torch import Tensor

from lenscast.core.fingerprints import component_roots
from lenscast.datasets.splits import linked_samples
from lenscast.labels.records import Record
from lenscast.models.cross_validation import FOLDS, out_of_fold
from lenscast.runs.cross_validation import save_cross_validation
from lenscast.training.inference import to_arrays
from lenscast.training.recipes.probe_stages import LinearProbe

_MIN_SAMPLES, _MAX_SAMPLES = 10, 2000  # to train on; with more, fitting again is no longer cheap
_ENOUGH_OF_A_CLASS = 50  # validation samples
_SECONDS, _SECONDS_PER_SAMPLE, _MAX_BUDGET_SHARE = 1.5, 0.006, 0.15


class CrossValidation:
    """Folds divide the training samples alone. Validation samples are scored by the kept head, and never learnt."""

    def __init__(self, probe: LinearProbe) -> None:
        self._probe, self._context = probe, probe.context
        self._records = [self._context.train.records[at] for at in probe.positions]
        self._val = [self._context.val.records[at] for at in probe.val_positions]
        seconds, left = _SECONDS + _SECONDS_PER_SAMPLE * len(self._records), self._context.budget.seconds_left()
        has_time = left is None or seconds < _MAX_BUDGET_SHARE * left
        self._groups = self._usable_groups() if has_time and self._is_needed() and self._is_fair() else None
        self.seconds = seconds if self._groups else 0  # an estimate, for a time budget to reserve
        save_cross_validation(self._context.run, None)

    def run(self) -> None:
        """Scores the head as it is now, and stores the result with the run."""
        context, probe = self._context, self._probe
        if not self._groups:
            return
        context.budget.report("Cross-validating", 1, self.seconds)
        outputs = out_of_fold(self._fit_and_score, [record.image_classes for record in self._records], self._groups)
        batches = [to_arrays(outputs), to_arrays(probe.val_outputs())]
        evaluation = context.evaluator.evaluate([*self._records, *self._val], batches)
        evaluation.stage, evaluation.folds = "head", min(FOLDS, len(set(self._groups)))
        save_cross_validation(context.run, evaluation)

    def _fit_and_score(self, train: list[int], held_out: list[int]) -> Tensor:
        """Repeats all of the fitting, so that scaling, choice of features and calibration see no held-out sample."""
        context, probe, head = self._context, self._probe, copy.deepcopy(self._probe.head)
        pooled, targets = probe.pooled[train], context.train.targets([probe.positions[at] for at in train])
        weights = context.task.sample_weights([self._records[at] for at in train])
        head.fit(pooled, targets, torch.ones(len(train)) if weights is None else torch.from_numpy(weights).float())
        if probe.refined:
            probe.descend(head, pooled, targets)
        with torch.no_grad():
            return head.answer(probe.pooled[held_out].to(context.device)).cpu()

    def _is_needed(self) -> bool:
        counts = Counter(name for record in self._val for name in record.image_classes or [""])
        rarest = min(counts[name] for record in self._records for name in record.image_classes or [""])
        return _MIN_SAMPLES <= len(self._records) <= _MAX_SAMPLES and rarest < _ENOUGH_OF_A_CLASS

    def _is_fair(self) -> bool:
        """Weights from a file may have learnt from these very samples, and rendered ones say nothing of photographs."""
        config, run = self._context.config, self._context.run
        inherits = config.core.model_path or config.core.checkpoint_suffix or config.backbones.weights
        return not (inherits or run.record.val_trained_on or run.project.index.splits.rendered_samples())

    def _usable_groups(self) -> list[int] | None:
        """Gives None if a class is all one group, since no head could then be fitted without it."""
        groups = self._group_numbers(self._records)
        members = self._context.train.targets(self._probe.positions).T.numpy() > 0.5  # classes, samples
        return None if any(len(np.unique(np.compress(own, groups))) == 1 for own in members) else groups

    def _group_numbers(self, records: list[Record]) -> list[int]:
        """Duplicates, named groups and whole clips stay together, even a clip that the split had to cut."""
        index = self._context.run.project.index
        named = linked_samples(index, self._context.config.datasets.group)
        links = [(record.id, record.id) for record in records]
        links += [(sample, -1 - group) for sample, group in named.items()]
        links += [*index.duplicates.links(), *index.duplicates.clip_links()]
        ids, pairs = np.unique(np.array(links, np.int64), return_inverse=True)
        pairs = pairs.reshape(-1, 2)
        return component_roots(len(ids), pairs)[pairs[: len(records), 0]].tolist()
