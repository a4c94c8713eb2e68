"""A frozen backbone's features of a project's images. They are cached by content, and depend on no label."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.rng import keyed_rng
from lenscast.backbones.base import Backbone, Features
from lenscast.backbones.build import build_backbone, build_for_maps
from lenscast.backbones.catalog import FROM_SCRATCH, PPOCR
from lenscast.backbones.dinov2 import STRIDE
from lenscast.backbones.download import download
from lenscast.backbones.weights import load_published
from lenscast.core.images import ImageError, read_image
from lenscast.core.parallel import cores, ordered_map
from lenscast.core.progress import Progress
from lenscast.datasets.loading.array_cache import ArrayCache
from lenscast.datasets.loading.tiling import ObjectSize, sample_records
from lenscast.labels.geometry import scale_translate
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.models.class_head import ClassHead
from lenscast.models.device import autocast, pick_device, pick_precision
from lenscast.models.load import resolve_model_path
from lenscast.models.state_file import tensor_checksum
from lenscast.models.task import max_useful_size
from lenscast.project import Project
from lenscast.runtime.decoders.tiles import Size, roi_window
from lenscast.runtime.signature import ImageInput
from lenscast.training.planning import DINOV2_SMALL

_VERSION = 1  # of what is cached
_POOLED_SIDE = 224
_MAP_SIDES = 384, 640, 896  # of a square with the input's area. There are few, so that new labels seldom change it.
_SMALL_OBJECT = 12  # pixels of the input across all but the smallest quarter of the objects
_COLOUR_IMAGES = 32  # from which the histogram's bins are taken
_MAX_ZOOM, _MAX_SHIFT = 1.3, 0.06  # of an augmented view


class View(NamedTuple):
    record: Record
    number: int = 0  # 0 is the image as it is, and the others are augmented


class FrozenFeatures(ABC):
    """The backbone is DINOv2 small, unless the project's settings name another."""

    def __init__(self, project: Project, size: Size, progress: Progress) -> None:
        config, self._progress = project.config, progress
        settings, data = config.backbones, config.datasets
        if settings.name == PPOCR or (settings.weights or "").lower().endswith(".onnx"):  # it describes only text
            settings = settings.model_copy(update={"name": None, "weights": None})
        self.backbone_name = name = settings.name or (DINOV2_SMALL if settings.pretrained else FROM_SCRATCH)
        with torch.random.fork_rng([]):
            torch.manual_seed(0)  # so that an untrained backbone is the same each time
            backbone = self._build(project, name, size)
        if settings.weights:
            load_published(backbone, name, resolve_model_path(settings.weights, project))
        elif settings.pretrained and backbone.source:
            load_published(backbone, name, download(backbone.source, progress))
        width, height = (round(side * (backbone.size or max(size)) / max(size)) for side in size)
        self.input = ImageInput(
            width=width,
            height=height,
            mean=backbone.mean,
            std=backbone.std,
            intensity=data.intensity,
            region=data.region,
        )
        self._prefix = repr((_VERSION, type(self).__name__, tensor_checksum(backbone.state_dict()), self.input))
        self._cache = ArrayCache(project.cache / "labelling", data.disk_cache_mb << 20, data.memory_cache_mb << 18)
        self._cache.trim()
        self.device = pick_device(config.core.device)
        backbone.eval()
        with torch.no_grad():
            self.example = backbone(torch.zeros(1, *self.input.shape))  # for the shapes of a head
        self._backbone = backbone.to(self.device)

    def is_cached(self, record: Record) -> bool:
        return self._key(View(record)) in self._cache

    def of(self, views: Sequence[View], message: str) -> Generator[tuple[View, Tensor], None, None]:
        """The features of each view, in 16 bits. An image that cannot be read is skipped."""
        with closing(ordered_map(self._cached_or_pixels, views, cores())) as loaded:
            for done, (view, array) in enumerate(zip(views, loaded, strict=True)):
                self._progress(message, done, len(views))
                if array is None:
                    continue
                if array.dtype == np.uint8:
                    array = self._compute(array)
                    self._cache.write(self._key(view), array)
                yield view, torch.from_numpy(array)

    def framed(self, sample: Sample, view: View) -> Sample:
        """The sample as the backbone sees it in this view."""
        lazy = LazySample(sample)
        window = roi_window(self.input.region, round(lazy.width), round(lazy.height))
        lazy.move(scale_translate(-window.left, -window.top), window.width, window.height)
        if view.number:
            rng = keyed_rng(int.from_bytes(view.record.digest or b""), view.number)
            zoom, size = _MAX_ZOOM ** rng.uniform(-1, 1), np.array([window.width, window.height])
            scale = np.array([-zoom if view.number % 2 else zoom, zoom])
            shift = size * ((1 - scale) / 2 + rng.uniform(-_MAX_SHIFT, _MAX_SHIFT, 2))
            lazy.move(scale_translate(*shift, *scale), window.width, window.height, "grey")
        return lazy.materialize((self.input.width, self.input.height))

    @property
    def min_side(self) -> int:
        """An image may be decoded as small as this."""
        return 0 if self.input.region else max(self.input.width, self.input.height)

    @abstractmethod
    def embedding(self, features: Tensor) -> NDArray[np.float16]:
        """A vector that is near those of similar images."""

    @abstractmethod
    def _build(self, project: Project, name: str, size: Size) -> Backbone: ...

    @abstractmethod
    def _reduce(self, features: Features, inputs: Tensor) -> Tensor:
        """What is kept of a batch of one image."""

    def _key(self, view: View) -> str:
        return hashlib.sha256(f"{self._prefix}{view.record.digest!r}{view.number}".encode()).hexdigest()[:32]

    def _cached_or_pixels(self, view: View) -> NDArray[Any] | None:
        cached = self._cache.read(self._key(view))
        return self._pixels(view) if cached is None else cached

    def _pixels(self, view: View) -> NDArray[np.uint8] | None:
        try:
            return self.framed(Sample(read_image(view.record.path, self.input.intensity, self.min_side)), view).image
        except ImageError:
            return None

    @torch.no_grad()
    def _compute(self, pixels: NDArray[np.uint8]) -> NDArray[np.float16]:
        inputs = torch.from_numpy(self.input.normalised([pixels])).to(self.device)
        with autocast(self.device, pick_precision(self.device)):
            features = self._backbone(inputs)
        return self._reduce(features, inputs).half().nan_to_num().cpu().numpy()


class PooledFeatures(FrozenFeatures):
    """One vector for each image, as a classifier's head pools it. It starts with the backbone's summary."""

    def __init__(self, project: Project, progress: Progress) -> None:
        records = sorted(sample_records(project), key=lambda record: record.id)
        side = project.config.core.image_size or (_POOLED_SIDE if max_useful_size(records) > 128 else 112)
        super().__init__(project, (min(side, 2 * _POOLED_SIDE),) * 2, progress)
        self._head = ClassHead(self.example, 1, multi_label=False, cosine=False)
        # The bins are cached too, since every cached vector depends on them.
        key, colours = self._key(View(Record("colours"))), self._head.colours
        if (bins := self._cache.read(key)) is None:
            views = map(View, records[:: len(records) // _COLOUR_IMAGES + 1])
            if images := [pixels for pixels in map(self._pixels, views) if pixels is not None]:
                colours.fit_bins(torch.from_numpy(self.input.normalised(images)))
            bins = torch.column_stack([colours.centres, colours.sharpness]).numpy()
            self._cache.write(key, bins)
        colours.centres, colours.sharpness = torch.from_numpy(bins[:, :3]), torch.from_numpy(bins[:, 3])
        self._prefix += hashlib.sha256(bins.tobytes()).hexdigest()
        self._head.to(self.device)

    def embedding(self, features: Tensor) -> NDArray[np.float16]:
        return features[: self.example.summary.shape[1]].numpy().copy()

    def _build(self, project: Project, name: str, size: Size) -> Backbone:
        return build_backbone(name, size[0])

    def _reduce(self, features: Features, inputs: Tensor) -> Tensor:
        return self._head.pool(features, inputs)[0]


class MapFeatures(FrozenFeatures):
    """A map of H, W, C for each image, with a cell for every 16 pixels of the input. The deepest channels are last."""

    def __init__(self, project: Project, progress: Progress, objects: Sequence[ObjectSize] = ()) -> None:
        """The input is large enough for `objects` to be made out."""
        region = project.config.datasets.region
        windows = [roi_window(region, each.width, each.height) for each in sample_records(project) if each.width]
        octaves = round(float(np.median([math.log2(each.width / each.height) for each in windows] or [0])))
        views = [roi_window(region, *each.image_size) for each in objects]
        extents = [math.sqrt(each.width * each.height) for each in views]
        needed = [min(_SMALL_OBJECT / max(a.min_side, 1), 1) * b for a, b in zip(objects, extents, strict=True)]
        side = next((each for each in _MAP_SIDES if each >= np.percentile(needed or [0], 75)), _MAP_SIDES[-1])
        side = project.config.core.image_size or side
        stretch = 2 ** (np.clip(octaves, -4, 4) / 2)
        width, height = (2 * STRIDE * max(2, round(side * each / 2 / STRIDE)) for each in (stretch, 1 / stretch))
        super().__init__(project, (width, height), progress)

    def deepest(self, features: Tensor) -> Tensor:
        return features[..., -self.example.maps[-1].shape[1] :].float()

    def embedding(self, features: Tensor) -> NDArray[np.float16]:
        return self.deepest(features).mean((0, 1)).half().numpy()

    def _build(self, project: Project, name: str, size: Size) -> Backbone:
        return build_for_maps(project.config, name, size, STRIDE)

    def _reduce(self, features: Features, inputs: Tensor) -> Tensor:
        cells = inputs.shape[2] // STRIDE, inputs.shape[3] // STRIDE
        maps = [functional.adaptive_avg_pool2d(each[0].float(), cells) for each in features.maps]
        return torch.cat(maps).permute(1, 2, 0).contiguous()
