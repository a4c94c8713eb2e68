"""Decodes a detector's maps into boxes with classes, and keypoints if the model has any."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .answers import Instance, ObjectsAnswer
from .base import ImageDecoder, ImageOutputs
from .box_voting import SPREADS, vote_on_sides
from .boxes import Detections, Floats, Grid, Peaks, find_peaks, unsuppressed
from .keypoints import POINT_MAPS, POINTS, decode_offsets, decode_points
from .outputs import OUTPUT, Outputs
from .tile_merge import merge_detections
from .tiles import Size
from .verdict import Finding

DEFAULT_THRESHOLD = 0.3
MIN_SCORE = 0.005  # a box counts towards mAP from this score, and one tile's faint box can complete another's


@dataclass(kw_only=True)
class BoxDecoder(ImageDecoder):
    """A subclass gives each object an exact shape, in `at_peaks`, and adds that to its answer, in `instance`."""

    points: list[str] = field(default_factory=list)

    @property
    def extra_outputs(self) -> tuple[str, ...]:
        if self.head_version == 1:
            return ()
        return (SPREADS, POINTS, POINT_MAPS) if self.points else (SPREADS,)

    @property
    def threshold(self) -> float:
        return self.thresholds.get("score", DEFAULT_THRESHOLD)

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[ObjectsAnswer]:
        threshold, rules, answers = self.threshold if threshold is None else threshold, self.verdict_rules, []
        listed_from = np.array([rules.listed_from(name, threshold) for name in self.classes])
        lowest = float(listed_from.min())
        for image in self.by_image([outputs], sizes):
            found = self.detections(image, min(lowest, MIN_SCORE) if len(image.windows) > 1 else lowest)
            found = found.take(found.scores.max(1) >= listed_from[found.scores.argmax(1)])
            answers.append(ObjectsAnswer(objects=[self.instance(*each) for each in zip(*found, strict=True)]))
            if self.inspects:
                answers[-1].set_verdict(rules.judge(self.findings(found), threshold))
        return answers

    def instance(self, box: Floats, scores: Floats, points: Floats, shape: Any) -> Instance:
        return Instance(
            label=self.classes[scores.argmax()],
            score=float(scores.max()),
            box=box.round(2).tolist(),
            points=points[:, :2].round(2).tolist() or None,
            point_scores=points[:, 2:].ravel().round(4).tolist() or None,
        )

    def findings(self, found: Detections) -> list[Finding]:
        """An object's area is that of its exact shape, or else of its box."""
        labels = (self.classes[label] for label in found.scores.argmax(1))
        return list(map(Finding, labels, found.scores.max(1).tolist(), found.areas.round().tolist()))

    def detections(self, image: ImageOutputs, min_score: float) -> Detections:
        """Gives the objects in pixels of the image, sorted by falling score."""
        tiles = []
        for number, window in enumerate(image.windows):
            maps = {name: rows[number] for name, rows in image.outputs.items()}
            peaks = find_peaks(maps[OUTPUT], len(self.classes), min_score)
            if SPREADS in self.extra_outputs and SPREADS in maps:
                peaks = peaks._replace(boxes=vote_on_sides(maps[OUTPUT][-4:], maps[SPREADS], peaks.boxes))
            tiles.append(self.at_peaks(peaks, maps, Grid.of(maps[OUTPUT], window)))
        return merge_detections(tiles, image.windows, margin=image.windows[0].width / image.main.shape[3] / 2)

    def at_peaks(self, peaks: Peaks, maps: Outputs, grid: Grid) -> Detections:
        """Gives the objects in one window, each once. `maps` are that window's outputs, each C, H, W."""
        peaks = peaks.take(unsuppressed(grid.detections(peaks)))
        if POINTS in maps:
            points = decode_points(peaks, maps[POINTS], maps[POINT_MAPS], grid)
        else:
            points = decode_offsets(peaks, maps[OUTPUT][1 + len(self.classes) :], grid)
        return grid.detections(peaks)._replace(points=points)
