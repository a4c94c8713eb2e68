"""Each object once and whole, from the views that overlapping tiles have of it."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.objects import Floats, Objects, areas, clipped, iou, shared
from lenscast.runtime.decoders.stitching import whole_of
from lenscast.runtime.tiles import Window

_OUTWARDS = np.array([-1, -1, 1, 1])
_SLACK = 0.05  # of a box's side: how far short of a tile's edge a box may end whose object goes on
_SAME, _INSIDE = 0.5, 0.7  # an IoU, and a share of the smaller box
_WEAK = 0.2  # the strength of a link between pieces that are only in line, beside an IoU
_HEEDED = 0.3  # of the best view's score


def joined(views: Sequence[Objects], windows: Sequence[Window], margin: float) -> Objects:
    """`margin` is how exact a box is at best, in pixels."""
    if len(windows) == 1:
        return views[0]
    seams = _Seams(views, windows, margin)
    groups = {number: [number] for number in range(len(seams.tile))}
    for _, first, second in sorted(seams.links(), reverse=True):
        both = groups[first] + groups[second]
        if groups[first] is not groups[second] and not seams.told_apart(groups[first], groups[second]):
            groups.update(dict.fromkeys(both, both))
    found = Objects(*(part.copy() for part in seams.found))
    kept = np.zeros(len(groups), bool)
    for number, group in groups.items():
        if number == group[0] and (choice := seams.best_of(np.array(group))):
            kept[choice[0]], found.boxes[choice[0]] = True, choice[1]
    return found.take(kept).surest_first()


class _Seams:
    def __init__(self, views: Sequence[Objects], windows: Sequence[Window], margin: float) -> None:
        self.found = Objects(*map(np.concatenate, zip(*views, strict=True)))
        self.score = self.found.scores.max(1)
        self.tile = np.repeat(np.arange(len(views)), [len(view.boxes) for view in views])
        self.windows, self.margin = np.array(windows, np.float64), margin
        self.inner = self.windows != whole_of(windows)
        self.cut = self._beyond(self.found.boxes, self.tile)
        sides = (self.windows[:, 2:] - self.windows[:, :2])[self.tile]
        self.long = self.found.boxes[:, 2:] - self.found.boxes[:, :2] >= sides / 2  # across, and down

    def links(self) -> Iterator[tuple[float, int, int]]:
        """Views that are alike in the strip that their two tiles share, each pair after its strength."""
        grown = self.windows + self.margin * _OUTWARDS  # so that tiles which only touch share a strip too
        boxes = np.where(self.cut, grown[self.tile], self.found.boxes)
        members = [np.flatnonzero(self.tile == tile) for tile in range(len(grown))]
        cut = self.cut.sum(1) > 0
        for one, other in np.argwhere(np.triu(shared(grown[:, None], grown) > 0, 1)):
            strip = clipped(grown[one], grown[other])
            these, those = (among[shared(boxes[among], strip) > 0] for among in (members[one], members[other]))
            first, second = clipped(boxes[these], strip)[:, None], clipped(boxes[those], strip)
            alike, inside = iou(first, second), shared(first, second) / np.minimum(areas(first), areas(second))
            linked = (alike > _SAME) | ((inside > _INSIDE) & (cut[these, None] | cut[those]))
            strength = np.where(linked, alike, _WEAK * self._in_line(these, those))
            for row, at in np.argwhere(strength > 0):
                yield strength[row, at] * self.score[these[row]] * self.score[those[at]], these[row], those[at]

    def told_apart(self, these: list[int], those: list[int]) -> bool:
        """Whether one tile sees two objects in these groups. A piece within a piece of its class is no second one."""
        return any(self.tile[a] == self.tile[b] and not self._nested(a, b) for a in these for b in those)

    def _nested(self, one: int, other: int) -> bool:
        boxes, scores, _ = self.found.take(np.array([one, other]))
        pieces = (self.cut[one] & self.cut[other]).any() and self.long[[one, other]].any()
        alike = scores[0].argmax() == scores[1].argmax()
        return bool(pieces and alike and shared(boxes[0], boxes[1]) > _INSIDE * areas(boxes).min())

    def _in_line(self, these: NDArray[np.intp], those: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Long pieces whose ends overlap. A long piece's box often stops short of its tile's edge."""
        first, second = self.found.boxes[these, None], self.found.boxes[those]
        common = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
        spanned = np.maximum(first[..., 2:], second[..., 2:]) - np.minimum(first[..., :2], second[..., :2])
        abreast = (common > _SAME * spanned)[..., ::-1]
        labels = self.found.scores[these].argmax(1)[:, None] == self.found.scores[those].argmax(1)
        return labels & (self.long[these, None] & self.long[those] & (common > 2 * self.margin) & abreast).any(2)

    def best_of(self, group: NDArray[np.intp]) -> tuple[int, Floats] | None:
        """The view that speaks for a group, and the object's box."""
        boxes = self.found.boxes
        if len(group) == 1:
            # A piece is dismissed if another tile saw all around it and found nothing.
            doubted = self.cut[group].any() and not self._beyond(boxes[group], slice(None)).any(1).all()
            return None if doubted else (group[0], boxes[group[0]])
        group = group[self.score[group] >= _HEEDED * self.score[group].max()]
        around = np.concatenate([boxes[group, :2].min(0), boxes[group, 2:].max(0)])
        if len(whole := group[~self._beyond(around[None], self.tile[group]).any(1)]):
            best = whole[self.score[whole].argmax()]
            return best, boxes[best]
        return group[(self.score[group] * areas(boxes[group])).argmax()], around

    def _beyond(self, boxes: Floats, tiles: NDArray[np.intp] | slice) -> NDArray[np.bool_]:
        """For each side, whether it reaches an edge of its tile past which the picture goes on."""
        slack = np.maximum(self.margin, _SLACK * np.tile(boxes[:, 2:] - boxes[:, :2], 2))
        return self.inner[tiles] & ((self.windows[tiles] - boxes) * _OUTWARDS < slack)
