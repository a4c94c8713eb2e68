"""Renders previews and the op palette for the Augment page.

It runs in a long-lived worker process, so that decoded images stay cached between requests.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path as FilePath
from typing import Any, NamedTuple

import cv2
import numpy as np

from lenscast.aug.advice import Advice, advise
from lenscast.aug.catalog import REGISTERED, Catalog
from lenscast.aug.chain import Chain
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.fusion.warp import Pixels, size_of
from lenscast.aug.language.syntax import Path, Step, walk
from lenscast.aug.op_info import Description, describe, summary_of
from lenscast.aug.plan import Rng, run_ops
from lenscast.aug.profiling import profile_draw, step_times
from lenscast.config import Config, resolve
from lenscast.core.errors import LenscastError
from lenscast.datasets.loading.framing import Framing
from lenscast.datasets.loading.loader import Loader
from lenscast.datasets.loading.project_chain import project_catalog, script_settings
from lenscast.datasets.loading.tiling import choose_tile_size, measure_objects
from lenscast.labels.geometry import Size
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import TASKS, InputKind
from lenscast.project import Project, trust
from lenscast.runs.presets import load_preset
from lenscast.runtime.signature import ImageInput, Tiles

_MIN_SIDE, _MAX_LINE_ASPECT = 224, 8  # pixels; heights
DRAWS = 12
_POOL_SIZE = 240  # samples that re-rolling goes through
_MAX_DISPLAY_SIDE = 288  # pixels along a side of what is handed to the window
_THUMBNAIL = (80, 80)
_THUMBNAIL_FRAME = (448, 320)  # the size that ops take it for, at which crops and pads show


def estimate_input(task: str, config: Config, records: Sequence[Record], samples: int) -> ImageInput:
    """Estimate the network's input without importing torch.

    It is a square for classification, a strip for lines of text, and otherwise has the shape of the typical image,
    region or tile.
    """
    preset, settings = load_preset(config.core.preset, task, on_gpu=False), config.datasets
    side = config.core.image_size or (
        preset.size(config.backbones.name or preset.backbone, samples) if preset.sizes else _MIN_SIDE
    )
    spec = ImageInput(width=side, height=side, mean=(0, 0, 0), std=(1, 1, 1), region=settings.region)
    tile = settings.tile if TASKS[task].reads("datasets.tile") else 0
    if tile is None:
        tile = choose_tile_size(
            measure_objects(records, TASKS[task].label, settings.ignore_classes), settings.region, side
        )
    if tile:
        spec.tiles = Tiles(side=tile, overlap=settings.tile_overlap)
    windows = [spec.windows((record.width, record.height))[0] for record in records if record.width]
    shapes = np.array([(window.width, window.height) for window in windows] or [(side, side)])
    if TASKS[task].input == InputKind.TEXT_LINE:
        length = np.percentile(shapes[:, 0] / shapes[:, 1], 90).clip(1, _MAX_LINE_ASPECT)
        spec.fit, spec.width = "line", round(side * length)
    elif TASKS[task].reads("datasets.tile"):
        typical = np.percentile(shapes, 75, 0)
        mean_side = math.sqrt(typical.prod())
        scale = side / typical.max() if config.core.image_size else min(max(mean_side, _MIN_SIDE), side) / mean_side
        spec.width, spec.height = (max(round(scale * length), 8) for length in typical)
    return spec


@dataclass(frozen=True)
class Request:
    folder: FilePath
    revision: int  # a new number says that the project's data or settings have changed
    text: str
    roll: int = 0
    originals: int = 4
    pinned: int | None = None  # the id of the one sample to draw from
    stop: Path | None = None


class Original(NamedTuple):
    id: int
    name: str
    sample: Sample


@dataclass
class Preview:
    request: Request
    size: Size
    originals: list[Original]
    draws: list[Sample]  # of the first original, then of the second, ...
    steps: list[list[str]]  # the ops that each draw ran
    descriptions: dict[Path, Description]
    ms: dict[Path, float]  # for each step that is on, its usual time when it runs
    total_ms: float  # of a mean draw
    advice: list[Advice]


class PaletteEntry(NamedTuple):
    step: Step
    family: str
    summary: str
    thumbnail: Pixels | None


class _PreviewContext:
    def __init__(self, folder: FilePath) -> None:
        cv2.setNumThreads(1)  # as in a loader, whose own threads fill the cores
        self.project = project = Project(folder)
        self.script: dict[str, Any] = {}
        with suppress(trust.NotTrusted):  # a preview works without the project's code
            self.script = script_settings(project)
        config = resolve(project.settings, self.script, {"datasets": {"memory_cache_mb": 256, "disk_cache_mb": 0}})
        self.catalog: Catalog = project_catalog(project, config)
        ids = project.index.ids("train") or project.index.ids()
        if not ids:
            raise LenscastError(f"{project.name} has no images to show.")
        records = project.index.get(np.random.default_rng(0).permutation(ids)[:_POOL_SIZE].tolist())
        self.input = spec = estimate_input(project.task, config, records, len(ids))
        size, is_cropped = (
            (spec.width, spec.height),
            (spec.region or spec.tiles) and all(each.width for each in records),
        )
        self.loader = Loader(
            project, records, config, size, Chain(), framing=Framing(spec, size) if is_cropped else None
        )
        self._seconds: dict[str, float] = {}
        self.original = lru_cache(DRAWS)(self._original)

    def _original(self, position: int) -> Original:
        record = self.loader.records[position]
        return Original(record.id, FilePath(record.path).name, _for_display(self.loader.load(position)))

    def training_sample(self, loader: Loader, position: int, rng: Rng) -> LazySample:
        """Return the sample as training sees it: cropped to the region or a tile, and a line at its own width."""
        lazy = loader.load_crop(position, rng)
        lazy.target = self.input.fitted_width(lazy.width, lazy.height), self.input.height
        return lazy

    def time_step(self, loader: Loader, position: int, step: Step) -> float:
        """Time a step that none of the draws ran. This also finds its errors before training does."""
        if str(step) not in self._seconds:
            draw = profile_draw(
                loader.chain.only([step]), loader.load(position), loader.rng(0, position), loader.random_sample
            )
            self._seconds[str(step)] = draw.seconds.get((0,), 0)
        return self._seconds[str(step)]


def preview(request: Request) -> Preview:
    context = _context_for(request.folder, request.revision)
    chain = Chain(request.text, catalog=context.catalog)
    loader, project = context.loader.with_chain(chain), context.project
    records = loader.records
    positions = [position for position, record in enumerate(records) if record.id == request.pinned] or [
        (request.roll * request.originals + offset) % len(records)
        for offset in range(min(request.originals, len(records)))
    ]
    each = DRAWS // len(positions)
    draws = [
        profile_draw(chain, context.training_sample(loader, position, rng), rng, loader.random_sample, request.stop)
        for position in positions
        for rng in (loader.rng(request.roll * DRAWS + turn, position) for turn in range(each))
    ]
    costs = step_times(chain.steps, draws, partial(context.time_step, loader, positions[0]))
    advice = advise(chain, TASKS[project.task], project.classes, draws, costs.mean)
    if context.script.get("aug", {}).get("chain") is not None:
        advice.insert(0, Advice((), "config.py sets aug.chain, so training uses that chain in place of this one."))
    return Preview(
        request,
        loader.size,
        [context.original(position) for position in positions],
        [
            _for_display(LazySample(draw.after)) if max(loader.size) > _MAX_DISPLAY_SIDE else draw.after
            for draw in draws
        ],
        [[op.title for _, op in draw.ops] for draw in draws],
        {path: describe(node, chain.ops[path]) for path, node in walk(chain.steps) if isinstance(node, Step)},
        costs.each,
        costs.total,
        advice,
    )


def palette(folder: FilePath, revision: int) -> list[PaletteEntry]:
    """List every op that the project can use, custom ops first, each with a thumbnail from one of its images."""
    context = _context_for(folder, revision)
    given = {name: value for name, value in context.catalog.options.items() if callable(value)}
    own = {name: kind for name, kind in context.catalog.own.items() if not isinstance(kind, LenscastError)}
    loaded = [context.loader.load(at) for at in range(min(4, len(context.loader.records)))]
    samples = [lazy.materialize(_THUMBNAIL) for lazy in loaded]
    entries = []
    for name in {**own, **given, **REGISTERED}:
        kind = own.get(name) or given.get(name) or REGISTERED[name]
        thumbnail = None
        with suppress(LenscastError):  # adding the step shows why
            candidates = _thumbnail_candidates(Chain(name, catalog=context.catalog), samples)
            thumbnail = max(candidates, key=lambda image: cv2.norm(image, samples[0].image, cv2.NORM_L1))
        family = "Your ops" if name in own or name in given else kind.family
        entries.append(
            PaletteEntry(Step(name, p=getattr(kind, "default_probability", 1.0)), family, summary_of(kind), thumbnail)
        )
    return entries


def _thumbnail_candidates(chain: Chain, samples: list[Sample]) -> Iterator[Pixels]:
    def other(rng: Rng) -> LazySample:
        return LazySample(samples[-1 - rng.integers(len(samples))], _THUMBNAIL_FRAME, _THUMBNAIL)

    for seed in range(4):
        rng = np.random.default_rng(seed)
        yield run_ops(chain.plan(rng), LazySample(samples[0], _THUMBNAIL_FRAME, _THUMBNAIL), rng, other).finish().image


def _for_display(lazy: LazySample) -> Sample:
    scale = min(
        1,
        _MAX_DISPLAY_SIDE / max(lazy.width, lazy.height),
        max(size_of(lazy.sample.image)) / max(lazy.width, lazy.height),
    )
    return lazy.materialize((max(1, round(lazy.width * scale)), max(1, round(lazy.height * scale))))


def _context_for(folder: FilePath, revision: int) -> _PreviewContext:
    return _cached_context(folder, revision, *trust.code_mtimes(folder).values())


@lru_cache(maxsize=1)
def _cached_context(folder: FilePath, *state: int) -> _PreviewContext:
    return _PreviewContext(folder)
