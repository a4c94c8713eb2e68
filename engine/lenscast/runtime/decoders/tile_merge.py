"""Merges the outputs for overlapping tiles: each object comes once and whole, and maps are blended."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .boxes import Detections, Floats, are_exact, areas, clip_boxes, exact_areas, exact_intersections, intersection
from .shapes import shape_array
from .tiles import Window, union_of

_OUTWARDS = np.array([-1, -1, 1, 1])
_SLACK = 0.05  # of a box's side: how far short of a tile's edge a box may end whose object goes on
_SAME_IOU, _NESTED = 0.5, 0.7  # an IoU, and a fraction of the smaller box
_WEAK_LINK = 0.2  # the strength of a link between pieces that are only in line, beside an IoU
_MIN_RELATIVE_SCORE = 0.3  # as a fraction of the best score in a group


def merge_detections(tiles: Sequence[Detections], windows: Sequence[Window], margin: float) -> Detections:
    """`margin` is the precision of a box's sides, in pixels."""
    if len(windows) == 1:
        return tiles[0]
    graph = _TileGraph(tiles, windows, margin)
    groups = {index: [index] for index in range(len(graph.tile))}
    for _, first, second in sorted(graph.links(), reverse=True):
        both = groups[first] + groups[second]
        if groups[first] is not groups[second] and not graph.are_distinct(groups[first], groups[second]):
            groups.update(dict.fromkeys(both, both))
    found = Detections(*(part.copy() for part in graph.found))
    kept = np.zeros(len(groups), bool)
    for index, group in groups.items():
        if index == group[0] and len(views := graph.best_views(np.array(group))):
            kept[views[0]] = True
            if len(views) > 1:
                graph.join(views, found)
    return found.take(kept).by_score()


class _TileGraph:
    def __init__(self, tiles: Sequence[Detections], windows: Sequence[Window], margin: float) -> None:
        self.found = Detections(*map(np.concatenate, zip(*tiles, strict=True)))
        self.score = self.found.scores.max(1)
        self.tile = np.repeat(np.arange(len(tiles)), [len(tile.boxes) for tile in tiles])
        self.windows, self.margin = np.array(windows, np.float64), margin
        self.inner = self.windows != union_of(windows)
        self.exact = are_exact(self.found.shapes)
        self.cut = self._truncated(self.found.boxes, self.tile)
        sides = (self.windows[:, 2:] - self.windows[:, :2])[self.tile]
        self.long = self.found.boxes[:, 2:] - self.found.boxes[:, :2] >= sides / 2  # across, and down

    def links(self) -> Iterator[tuple[float, int, int]]:
        """Yields the strength and indices of each pair of boxes that are alike where their tiles overlap."""
        grown = self.windows + self.margin * _OUTWARDS  # so that tiles which only touch share a strip too
        boxes = np.where(self.cut, grown[self.tile], self.found.boxes)
        members = [np.flatnonzero(self.tile == tile) for tile in range(len(grown))]
        cut = self.cut.sum(1) > 0
        for one, other in np.argwhere(np.triu(intersection(grown[:, None], grown) > 0, 1)):
            strip = clip_boxes(grown[one], grown[other])
            these, those = (among[intersection(boxes[among], strip) > 0] for among in (members[one], members[other]))
            first, second = (self._in_strip(boxes, among, one, other) for among in (these, those))
            common, sizes = exact_intersections(*first, *second), (exact_areas(*first)[:, None], exact_areas(*second))
            alike = common / np.maximum(sizes[0] + sizes[1] - common, 1e-12)
            inside = common / np.maximum(np.minimum(*sizes), 1e-12)
            linked = (alike > _SAME_IOU) | ((inside > _NESTED) & (cut[these, None] | cut[those]))
            in_line = self._collinear(these, those) & (common > 0 if self.exact else True)
            strength = np.where(linked, alike, _WEAK_LINK * in_line)
            for row, at in np.argwhere(strength > 0):
                yield strength[row, at] * self.score[these[row]] * self.score[those[at]], these[row], those[at]

    def _in_strip(self, boxes: Floats, among: NDArray[np.intp], one: int, other: int) -> tuple[Floats, NDArray[Any]]:
        """Gives boxes and exact shapes where two tiles overlap. If the tiles only touch, there are no such shapes."""
        strip = clip_boxes(self.windows[one], self.windows[other])
        if not self.exact:
            grown = self.windows[[one, other]] + self.margin * _OUTWARDS
            return clip_boxes(boxes[among], clip_boxes(*grown)), self.found.shapes[among]
        if (strip[2:] - strip[:2]).min() >= 2 * self.margin:
            shapes = [shape.within(Window(*strip.astype(int).tolist())) for shape in self.found.shapes[among]]
            return np.reshape([shape.box for shape in shapes], (-1, 4)), shape_array(shapes)
        near = Window(*np.rint(strip + 2 * self.margin * _OUTWARDS).astype(int).tolist())
        ends = np.reshape([shape.within(near).box for shape in self.found.shapes[among]], (-1, 4))
        return np.where(self.cut[among] & (areas(ends)[:, None] > 0), near, ends), np.full(len(among), None)

    def are_distinct(self, these: list[int], those: list[int]) -> bool:
        """Tells whether one tile sees two objects in these groups. Nested pieces of one class count as one."""
        return any(self.tile[a] == self.tile[b] and not self._nested(a, b) for a in these for b in those)

    def _nested(self, one: int, other: int) -> bool:
        boxes, scores, _, shapes = pair = self.found.take(np.array([one, other]))
        pieces = (self.cut[one] & self.cut[other]).any() and self.long[[one, other]].any()
        alike = scores[0].argmax() == scores[1].argmax()
        common = exact_intersections(boxes[:1], shapes[:1], boxes[1:], shapes[1:]).item()
        return bool(pieces and alike and common > _NESTED * pair.areas.min())

    def _collinear(self, these: NDArray[np.intp], those: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Finds long pieces whose ends overlap. A long piece's box often stops short of its tile's edge."""
        first, second = self.found.boxes[these, None], self.found.boxes[those]
        common = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
        spanned = np.maximum(first[..., 2:], second[..., 2:]) - np.minimum(first[..., :2], second[..., :2])
        abreast = (common > _SAME_IOU * spanned)[..., ::-1]
        labels = self.found.scores[these].argmax(1)[:, None] == self.found.scores[those].argmax(1)
        return labels & (self.long[these, None] & self.long[those] & (common > 2 * self.margin) & abreast).any(2)

    def best_views(self, group: NDArray[np.intp]) -> NDArray[np.intp]:
        """Gives the best detection that shows a group's whole object, or else its pieces with the main one first."""
        boxes = self.found.boxes
        if len(group) == 1:
            # A piece is dismissed if another tile saw all around it and found nothing.
            contradicted = self.cut[group].any() and not self._truncated(boxes[group], slice(None)).any(1).all()
            return group[:0] if contradicted else group
        group = group[self.score[group] >= _MIN_RELATIVE_SCORE * self.score[group].max()]
        if len(whole := group[~self._truncated(_around(boxes[group])[None], self.tile[group]).any(1)]):
            return whole[self.score[whole].argmax(), None]
        return group[np.argsort(-self.score[group] * self.found.take(group).areas, kind="stable")]

    def join(self, pieces: NDArray[np.intp], result: Detections) -> None:
        """Makes the first piece in `result` the whole object. Each keypoint comes from the piece that is surest."""
        boxes, _, points, shapes = self.found.take(pieces)
        result.boxes[pieces[0]] = _around(boxes)
        if points.shape[2] == 3:
            result.points[pieces[0]] = points[points[..., 2].argmax(0), np.arange(points.shape[1])]
        if self.exact:
            windows = [Window(*each) for each in self.windows.astype(int).tolist()]
            first, *others = (shape.within(windows[at]) for shape, at in zip(shapes, self.tile[pieces], strict=True))
            result.shapes[pieces[0]] = whole = first.joined(others)
            result.boxes[pieces[0]] = clip_boxes(np.array(whole.box), union_of(windows))

    def _truncated(self, boxes: Floats, tiles: NDArray[np.intp] | slice) -> NDArray[np.bool_]:
        """Tells for each side of a box whether it reaches an edge of its tile that lies inside the image."""
        slack = np.maximum(self.margin, _SLACK * np.tile(boxes[:, 2:] - boxes[:, :2], 2))
        return self.inner[tiles] & ((self.windows[tiles] - boxes) * _OUTWARDS < slack)


def _around(boxes: Floats) -> Floats:
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def stitch_maps(rows: NDArray[np.float32], windows: Sequence[Window], zoom: float = 1) -> NDArray[np.float32]:
    """Gives one map of C, H, W over all the windows, upsampled by `zoom`. A single window is left as it is.

    Where tiles overlap, each has less weight towards its edge, so that no seam shows.
    """
    if len(windows) == 1:
        return np.asarray(rows[0])
    roi = union_of(windows)
    across, down = zoom * rows.shape[3] / windows[0].width, zoom * rows.shape[2] / windows[0].height
    total = np.zeros((rows.shape[1], round(roi.height * down), round(roi.width * across)), np.float32)
    weights = np.zeros(total.shape[1:], np.float32)
    for row, window in zip(rows, windows, strict=True):
        left, right = (round((x - roi.left) * across) for x in (window.left, window.right))
        top, bottom = (round((y - roi.top) * down) for y in (window.top, window.bottom))
        weight = np.outer(_tent(bottom - top), _tent(right - left))
        weights[top:bottom, left:right] += weight
        for plane, part in zip(total, row, strict=True):
            plane[top:bottom, left:right] += weight * cv2.resize(part, (right - left, bottom - top))
    total /= weights
    return total


def _tent(length: int) -> NDArray[np.float32]:
    centres = np.arange(length, dtype=np.float32) + 0.5
    return np.minimum(centres, centres[::-1])
