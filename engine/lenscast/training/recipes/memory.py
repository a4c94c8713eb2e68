"""Fits an anomaly model without gradients: a memory of good patches, and a threshold from pictures that it left out."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import cast

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lenscast.backbones.base import Features
from lenscast.core.wording import counted, listed
from lenscast.datasets.good_only import confirmed_good, save_suspects
from lenscast.datasets.loading.sampler import fixed_permutation
from lenscast.datasets.splits import linked_samples
from lenscast.labels.records import Record
from lenscast.models.load import resolve_model_path
from lenscast.models.network import Network
from lenscast.models.patch_memory import MemoryHead, coreset, nearest_distance, patch_boxes, sample_patches
from lenscast.runs.anomalies import TAUGHT, MemoryRecord, suspects, taught_samples
from lenscast.runs.plan import Plan, StageName, StagePlan
from lenscast.runs.run import Run
from lenscast.runtime.decoders.anomaly import score_of
from lenscast.runtime.decoders.tile_merge import stitch_maps
from lenscast.runtime.decoders.tiles import Window
from lenscast.runtime.metrics.good_scores import outliers, upper_limit
from lenscast.runtime.metrics.rates import percent
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.training.context import RunContext
from lenscast.training.data.sources import SplitData
from lenscast.training.inference import Inference
from lenscast.training.initial_weights import InitialWeights
from lenscast.training.recipes.base import Recipe
from lenscast.training.recipes.feature_cache import FeatureCache
from lenscast.training.validation import Validator

_MIN_PICTURES = 8  # are looked at, whatever the budget
_MAX_PATCHES = 500_000  # a few copies of them fit in two gigabytes
_VAL_SHARE, _FEATURES_SHARE = 0.25, 0.65  # of a time budget: for validation pictures, and for all pictures
_MIN_VAL = 500  # without a time budget, so many are always scored
_SCREEN_PATCHES, _SCREEN_RANK = 4096, 3
_HEAT_SIDE = 64


@dataclass(frozen=True)
class _Picture:
    record: Record
    maps: Tensor  # windows, D, H, W; standardised, in 16 bits

    @property
    def patches(self) -> Tensor:
        return self.maps.permute(0, 2, 3, 1).flatten(0, 2)


@dataclass(frozen=True)
class _Patches:
    vectors: Tensor  # N, D
    sources: NDArray[np.int64]  # N: sample ids
    boxes: NDArray[np.float32]  # N, 4

    def __getitem__(self, which: NDArray[np.int64] | NDArray[np.bool_]) -> "_Patches":
        return _Patches(self.vectors[torch.from_numpy(which)], self.sources[which], self.boxes[which])

    @staticmethod
    def join(parts: Sequence["_Patches"]) -> "_Patches":
        vectors, sources, boxes = zip(*(vars(part).values() for part in parts), strict=True)
        return _Patches(torch.cat(vectors), np.concatenate(sources), np.concatenate(boxes))


class MemoryRecipe(Recipe):
    """A stopped run has no checkpoint. It resumes from the features that it has cached in the project."""

    def complete_plan(
        self,
        plan: Plan,
        network: Network,
        features: Features,
        signature: Signature,
        val: Sequence[Record],
        initial: InitialWeights,
    ) -> None:
        spec, minutes = cast(ImageInput, signature.input), self.config.core.minutes
        cost = plan.gflop * len(spec.windows((val[0].width, val[0].height)))
        affordable = (
            _VAL_SHARE * 60 * minutes * plan.speed if minutes else max(500 * self.preset.tflop, _MIN_VAL * cost)
        )
        plan.val_samples = min(plan.val_samples, max(int(affordable / cost), _MIN_PICTURES))

    def fit(self, context: RunContext, validator: Validator, initial: InitialWeights) -> dict[StageName, StagePlan]:
        fitting = _Fitting(context, validator.inference)
        with torch.no_grad():
            earlier = initial.run and TAUGHT in context.run.record.findings and MemoryRecord.of(initial.run)
            record, outputs = fitting.extend(earlier) if earlier else fitting.learn(1000 * self.preset.tflop)
        record.save(context.run)
        validator.validate("memory", outputs)
        save_suspects(context.project, found := suspects(context.run))
        if found:
            names = [each.path.replace("\\", "/").rpartition("/")[2] for each in context.project.index.get(list(found))]
            context.log.notice(
                f"{counted(len(found), 'good picture looks', 'good pictures look')} bad, such as {listed(names[:3])}, "
                "and took no part in the model or its threshold. Check them on the Health tab."
            )
        return {}


class _Fitting:
    def __init__(self, context: RunContext, inference: Inference) -> None:
        self.context, self.inference = context, inference
        self.head = cast(MemoryHead, context.network.eval().head)
        self.spec = cast(ImageInput, context.evaluator.signature.input)
        self.cache = FeatureCache(context, "patches", context.config.datasets.disk_cache_mb << 20)
        self.cache.trim(0.5)
        self.confirmed = confirmed_good(context.project, [record.id for record in context.train.records])
        if teacher := context.config.core.teacher:
            self.confirmed |= taught_samples(Run(resolve_model_path(teacher, context.project)))
        self.rng = np.random.default_rng(context.config.core.seed)
        self.groups: dict[int, int] = {}

    def learn(self, gflop: float) -> tuple[MemoryRecord, Tensor]:
        """Fits the head. Returns its record, and its outputs for the validation pictures."""
        context, head = self.context, self.head
        pictures = self._training_pictures(gflop)
        ids = np.array([picture.record.id for picture in pictures])
        linked = linked_samples(context.project.index, context.config.datasets.group)
        if len({linked.get(sample, -sample) for sample in ids.tolist()}) >= min(len(ids), _MIN_PICTURES):
            self.groups = linked  # copies and frames of one clip are left out together
        patches = _Patches.join(list(map(self._patches_of, pictures)))

        # Similar defects in a few pictures would vouch for each other, so one close patch is not enough here.
        sample = patches[self.rng.permutation(len(patches.sources))[:_SCREEN_PATCHES]]
        odd = outliers(self._left_out(pictures, sample, _SCREEN_RANK, "Looking for bad pictures"))
        odd &= ~np.isin(ids, list(self.confirmed))
        context.log.working("Choosing the patches to remember")
        memory = self._remember(self._choose(patches[~np.isin(patches.sources, ids[odd])] if odd.any() else patches))
        distances = self._left_out(pictures, memory, 1, "Setting the threshold")

        outputs, records = self._val_outputs(), context.val.records
        held_out = [at for at, each in enumerate(records) if context.task.may_learn_from(each) and each.id not in ids]
        peaks = [self._stitched(records[at], outputs[at]).max() for at in held_out]
        good = np.concatenate([distances[~odd], peaks])
        odd_val = outliers(good)[len(good) - len(peaks) :]
        good, rate = np.concatenate([distances[~odd], np.array(peaks)[~odd_val]]), context.config.datasets.false_rejects
        limit = max(upper_limit(good, rate), 1e-3)
        head.set_threshold(limit)
        context.log.notice(
            f"The threshold aims to reject {percent(rate)} of good pictures (datasets.false_rejects). It rests on "
            f"{len(good):,} of them, each scored as if it were new."
        )
        outputs = [each / limit for each in outputs]
        record = MemoryRecord(
            memory.sources,
            memory.boxes,
            train=ids,
            scores=score_of((distances / limit).astype(np.float32)),
            suspects=np.concatenate([ids[odd], np.array([records[at].id for at in held_out], np.int64)[odd_val]]),
            val=np.array([each.id for each in records]),
            heat=self._heat(outputs),
        )
        return record, torch.cat(outputs)

    def extend(self, earlier: MemoryRecord) -> tuple[MemoryRecord, Tensor]:
        """Adds the taught pictures to an earlier run's memory, in place of its most redundant patches."""
        train, taught = self.context.train, self.context.run.record.findings[TAUGHT]
        known = [at for at, each in enumerate(train.records) if each.id in taught or each.id in earlier.train]
        parts = [
            self._patches_of(self._picture(record, maps))
            for record, maps in self._features(train, known, "Reading the good pictures")
            if record.id in taught
        ]
        memory = _Patches(self.head.patches.half(), earlier.sources, earlier.boxes)
        sources = self.context.project.index.get(np.unique(earlier.sources).tolist())
        unlabelled = [each for each in sources if each.label is None and each.split == "train" and not each.excluded]
        usable = [each.id for each in (*train.records, *unlabelled)]  # a student has learnt from unlabelled ones
        memory = _Patches.join([memory[np.isin(memory.sources, usable)], *parts])
        memory = self._remember(memory[coreset(memory.vectors, self.head.memory.out_channels).cpu().numpy()])
        outputs, new = self._val_outputs(), ~np.isin(earlier.train, taught)
        record = replace(
            earlier,
            sources=memory.sources,
            boxes=memory.boxes,
            train=np.append(earlier.train[new], taught),
            scores=np.append(earlier.scores[new], np.full(len(taught), np.nan, np.float32)),
            suspects=np.setdiff1d(earlier.suspects, taught),
            val=np.array([each.id for each in self.context.val.records]),
            heat=self._heat(outputs),
        )
        return record, torch.cat(outputs)

    def _training_pictures(self, gflop: float) -> list[_Picture]:
        """Reads as many pictures as the budget allows, those that the user has vouched for first."""
        context, train = self.context, self.context.train
        order = sorted(fixed_permutation(len(train)), key=lambda at: train.records[at].id not in self.confirmed)
        if not context.config.core.minutes:
            order = order[: max(int(gflop * len(train) / train.rows / context.plan.gflop), _MIN_PICTURES)]
        with closing(self._features(train, order, "Reading the good pictures")) as features:
            within = self._within_budget(features)
            first = list(islice(within, _MIN_PICTURES))
            self.head.fit_standardisation(torch.cat([maps[:: len(maps) // 8 + 1] for _, maps in first]).float())
            pictures = [self._picture(*pair) for pair in chain(first, within)]
        if len(pictures) < len(train):
            context.log.notice(
                f"The model learns from {len(pictures):,} of the {len(train):,} good training pictures, chosen at "
                "random. A slower preset or more minutes would take more of them."
            )
        return pictures

    def _within_budget(self, features: Iterator[tuple[Record, Tensor]]) -> Iterator[tuple[Record, Tensor]]:
        patches = 0
        for count, (record, maps) in enumerate(features, 1):
            yield record, maps
            patches += maps[:, 0].numel()
            left = self.context.budget.seconds_left(_FEATURES_SHARE - _VAL_SHARE)
            if count >= _MIN_PICTURES and (patches > _MAX_PATCHES or (left is not None and left < 0)):
                return

    def _features(
        self, data: SplitData, positions: Sequence[int], message: str
    ) -> Generator[tuple[Record, Tensor], None, None]:
        """Yields the backbone's patch features of each picture's windows, and notes their summaries."""
        context = self.context

        def extract(inputs: Tensor) -> dict[str, Tensor]:
            features = context.network.backbone(inputs)
            return {"maps": features.maps[-1], "summary": features.summary}

        with closing(data.inputs(([at] for at in positions), keep=False)) as loaded:
            for done, (at, inputs) in enumerate(zip(positions, loaded, strict=True)):
                context.check_stop()
                context.budget.report(message, done / len(positions), None)
                key = self.cache.key(inputs)
                maps, summary = self.cache.read(key), self.cache.read(f"{key}-summary")
                if maps is None or summary is None:
                    parts = [self.inference(extract, part) for part in inputs.split(context.val_batch_size)]
                    maps = torch.cat([part["maps"].half() for part in parts]).contiguous().numpy()
                    summary = torch.cat([part["summary"] for part in parts]).numpy()
                    self.cache.write(key, maps)
                    self.cache.write(f"{key}-summary", summary)
                data.summaries[at] = torch.from_numpy(summary)
                yield data.records[at], torch.from_numpy(maps).to(context.device)

    def _picture(self, record: Record, maps: Tensor) -> _Picture:
        return _Picture(record, self.head.standardise(maps.float()).half())

    def _patches_of(self, picture: _Picture) -> _Patches:
        boxes = patch_boxes(self._windows(picture.record), *picture.maps.shape[2:])
        return _Patches(picture.patches, np.full(len(boxes), picture.record.id), boxes)

    def _choose(self, patches: _Patches) -> _Patches:
        """The pictures that the user has vouched for are covered in full, however rare their patches are."""
        size, vouched = self.head.memory.out_channels, np.isin(patches.sources, list(self.confirmed))
        if len(vouched) <= size:
            return patches
        covered = patches[vouched]
        covered = covered[coreset(covered.vectors, size // 4).cpu().numpy()]
        drawn = sample_patches(patches.vectors, size - len(covered.sources), self.rng)
        return _Patches.join([covered, patches[drawn]])

    def _remember(self, patches: _Patches) -> _Patches:
        """Too few patches are repeated, so that every model has the same size."""
        memory = patches[np.resize(np.arange(len(patches.sources)), self.head.memory.out_channels)]
        self.head.remember(memory.vectors.float())
        return memory

    def _left_out(self, pictures: list[_Picture], memory: _Patches, rank: int, message: str) -> NDArray[np.float64]:
        """Each picture's largest distance from the patches that came from other pictures than it and its copies."""
        groups, peaks = np.array([self.groups.get(each, -each) for each in memory.sources.tolist()]), []
        vectors = memory.vectors.float()
        for done, picture in enumerate(pictures):
            self.context.check_stop()
            self.context.budget.report(message, done / len(pictures), None)
            others = groups != self.groups.get(picture.record.id, -picture.record.id)
            distances = nearest_distance(picture.patches, vectors[others] if others.any() else vectors, rank)
            smoothed = self.head.smooth(distances.view(-1, 1, *picture.maps.shape[2:]))
            peaks.append(self._stitched(picture.record, smoothed.cpu()).max())
        return np.array(peaks, float)

    def _val_outputs(self) -> list[Tensor]:
        val = self.context.val
        return [
            torch.cat([self.head.distances(self.head.standardise(row.float())) for row in maps.split(1)]).cpu()
            for _, maps in self._features(val, range(len(val)), "Scoring the validation pictures")
        ]

    def _heat(self, outputs: list[Tensor]) -> NDArray[np.uint8]:
        maps = map(self._stitched, self.context.val.records, outputs)
        shrunk = (cv2.resize(_dilated(each), (_HEAT_SIDE, _HEAT_SIDE)).astype(np.float32) for each in maps)
        return np.stack([np.rint(255 * score_of(each)).astype(np.uint8) for each in shrunk])

    def _stitched(self, record: Record, distances: Tensor) -> NDArray[np.float32]:
        return np.asarray(stitch_maps(distances.numpy(), self._windows(record))[0])

    def _windows(self, record: Record) -> list[Window]:
        return self.spec.windows((record.width, record.height))


def _dilated(distances: NDArray[np.float32]) -> NDArray[np.float32]:
    """Keeps a small peak in a large map from vanishing when the map is shrunk."""
    return np.asarray(cv2.dilate(distances, np.ones([side // _HEAT_SIDE | 1 for side in distances.shape], np.uint8)))
