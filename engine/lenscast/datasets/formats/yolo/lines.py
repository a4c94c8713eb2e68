"""A line of a YOLO file: a class number; a box, polygon or pose; and from a model perhaps a score and a track id.

The count of the numbers does not tell these apart, since a polygon with a score is as long as a pose. Their values do.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from lenscast.core import limits
from lenscast.datasets.parsing.coordinates import bounding_box
from lenscast.datasets.parsing.documents import parse_coordinates
from lenscast.datasets.parsing.keypoints import visibility
from lenscast.labels.records import Shape

KeypointShape = tuple[int, ...]  # how many points, and with two values or three; empty for none

_TRAILING_TEXT = re.compile(r"[\s,;](?!nan|inf)(?:#|[^\W\d]).*", re.IGNORECASE)  # such as the class's name
_NOT_NORMALISED = 2  # from here on, a number is a track id or a score in per cent


@dataclass(frozen=True, slots=True)
class LineLayout:
    """The columns that all label lines of a data set share."""

    pose: KeypointShape = ()
    tracked: bool = False  # they end in a score and a track id
    score_first: bool = False  # a score comes before the box


def parse_line(line: str) -> tuple[int, list[float]]:
    """Parse a line into its class index and the numbers after it."""
    if "," in line or ";" in line:
        # A comma between two digits is a decimal mark, unless nothing else separates the values.
        line = _TRAILING_TEXT.sub("", line).strip(",; ")
        line = line.replace(";" if re.search(r"\d[\s;]+[-\d.]", line) else ",", " ")
    try:
        index, *values = parse_coordinates(line.split())
    except ValueError:
        index, *values = parse_coordinates(_TRAILING_TEXT.sub("", line).split())
    if not (index.is_integer() and 0 <= index < limits.CLASSES) or len(values) < 4:
        raise ValueError("not a class number and four more")
    return int(index), values


def infer_layout(rows: Sequence[list[float]]) -> LineLayout:
    """Infer the columns from sample lines, for a data set whose YAML does not state them."""
    if pose := _infer_keypoint_shape([row for row in rows if len(row) > 6]):
        return LineLayout(pose)
    # Track 1 looks like a last corner on the picture's lower edge, but no data set has that on every line.
    even = [row for row in rows if len(row) >= 6 and not len(row) % 2]
    first = all(row[-1] == 1 and all(0 < abs(value) < 1 for value in row[:-1]) for row in even)
    ids = any(all(not row[end] % 1 for row in even) and any(row[end] > 1 for row in even) for end in (-1, -2))
    return LineLayout(tracked=bool(even) and (first or ids))


def has_score_first(rows: Sequence[list[float]]) -> bool:
    """Whether many boxes with a score overhang their image, and hardly any does if the score is the first number."""
    scored = [row for row in rows if len(row) == 5]
    last, first = (sum(not _fits(*row[start : start + 4]) for row in scored) for start in (0, 1))
    return 4 * last > len(scored) and 4 * first < last


def _fits(x: float, y: float, width: float, height: float) -> bool:
    return min(width, height) > 0 and max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.52


def parse_shape(values: list[float], layout: LineLayout) -> Shape:
    """Parse a line's numbers into a shape, in normalised coordinates."""
    pose, count = layout.pose, len(values)
    if not pose and count > 7 and _NOT_NORMALISED in values[6:-2:3]:  # a visibility, among lines of other kinds
        pose = _infer_keypoint_shape([values])
    if count >= 6 and not pose:
        count -= count % 2 or 2 * layout.tracked
        while count >= 6 and max(values[count - 2 : count]) >= _NOT_NORMALISED:
            count -= 2
        if count >= 6:
            return Shape("", bounding_box(values[:count]), [values[:count]])
    x, y, width, height = values[1:] if layout.score_first and len(values) == 5 else values[:4]
    shape = Shape("", [x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    if pose and 0 <= count - 4 - pose[0] * pose[1] <= 2:
        shape.points = _points(values, pose)
    elif pose and count > 6:
        raise ValueError("not a pose")
    return shape


def _points(values: list[float], pose: KeypointShape) -> list[list[float]]:
    count, size = pose
    rows = (values[start : start + size] for start in range(4, 4 + count * size, size))
    return [[*row[:2], visibility(row[2]) if size == 3 else 2 * (min(row) >= 0 and any(row))] for row in rows]


def _infer_keypoint_shape(rows: Sequence[list[float]]) -> KeypointShape:
    """Infer the keypoint shape. Pose lines have equal lengths, and their points lie inside their box."""
    if not rows or max(map(len, rows)) - (length := min(map(len, rows))) > 1:
        return ()
    count = (length - 4) // 3
    flags = {flag for row in rows for flag in row[6 : 4 + 3 * count : 3]}
    flagged = flags <= {0, 1, 2}
    blank = not any(any(row[4 : 4 + 3 * count]) for row in rows)
    # Only in the last column can a 2 be something else: a track id.
    if blank or (flagged and 2 in flags and (length > 7 or _are_inside(rows, (count, 3)))):
        return count, 3
    # Read as a box, a polygon's second corner is the size. It then lies in that box as the other corners do.
    apart = 2 * sum(not _is_inside(row[2], row[3], row) for row in rows) > len(rows)
    if flagged and 1 in flags and (apart or length == 7) and _are_inside(rows, (count, 3)):
        return count, 3
    if apart and len({len(row) for row in rows}) == 1:
        poses = ((count, 3), ((length - 4) // 2, 2))
        return next((pose for pose in poses if pose[0] > 1 and _are_inside(rows, pose)), ())
    return ()


def _are_inside(rows: Sequence[list[float]], pose: KeypointShape) -> bool:
    inside = [_is_inside(x, y, row) for row in rows for x, y, seen in _points(row, pose) if seen]
    return bool(inside) and sum(inside) >= 0.9 * len(inside)


def _is_inside(x: float, y: float, box: list[float]) -> bool:
    return abs(x - box[0]) <= 0.55 * box[2] and abs(y - box[1]) <= 0.55 * box[3]
