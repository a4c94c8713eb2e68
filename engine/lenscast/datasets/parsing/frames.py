"""Unpacks a video into the project as JPEG frames, and leaves out those that show nothing new."""

import hashlib
import itertools
import json
import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from lenscast.core import limits, storage
from lenscast.core.filenames import safe_name
from lenscast.core.images import resize
from lenscast.core.progress import Progress
from lenscast.core.video import Frame, Video, VideoError, is_video
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.datasets.parsing.unpacking import Unpacker
from lenscast.labels.records import Record

_SIDE = 512  # frames are compared with no side longer than this
_MIN_PIXELS = 3  # that have to change
_MAX_GAIN = 1.1  # a change of brightness up to this is put down to automatic exposure
_PAUSE = 0.5  # seconds between the frames of a slow movement
_REMEMBERED = 32  # frames; a scene that returns, such as an empty belt, is not kept again
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95]
_COMPLETE = 0.9  # of the frames or of the duration that a file states, which may be an estimate
_MANIFEST = ".frames.json"
_PROBES, _PROBE_BYTES = 64, 2**16


@dataclass(slots=True)
class _Manifest:
    """What unpacking a video gave. With it, a video is decoded only once."""

    names: list[str] = field(default_factory=list)
    decoded: int = 0
    cut_off: bool = False
    thinned: bool = False


class _Tolerance(NamedTuple):
    reach: float  # how far something may have moved, as a fraction of the longer side; at least a pixel
    levels: int  # how much its colour may have changed, of 255


_STILL = _Tolerance(0, 16)  # noise, compression, flicker and vibration
_SLOW = _Tolerance(0.05, 56)  # beyond this, a frame is kept without waiting for the pause


class _View:
    """A small copy of a frame, with the range of the colours near each pixel."""

    def __init__(self, frame: Frame) -> None:
        height, width = frame.image.shape[:2]
        factor = min(math.ceil(max(height, width) / _SIDE), height, width)  # a whole factor is many times faster
        height, width = height // factor, width // factor
        self._pixels = cv2.GaussianBlur(
            resize(frame.image[: height * factor, : width * factor], width, height), (3, 3), 0
        )
        self._mean = 1 + sum(cv2.mean(self._pixels))
        self._ranges: dict[_Tolerance, tuple[cv2.typing.MatLike, cv2.typing.MatLike]] = {}

    def difference(self, other: "_View", tolerance: _Tolerance) -> int:
        """The number of pixels at which one shows something that the other has nowhere near."""
        if self._pixels.shape != other._pixels.shape:
            return self._pixels.size
        return max(self._outside(other, tolerance), other._outside(self, tolerance))

    def _outside(self, other: "_View", tolerance: _Tolerance) -> int:
        if tolerance not in other._ranges:
            reach = max(1, round(tolerance.reach * max(other._pixels.shape)))
            square, levels = np.ones((2 * reach + 1,) * 2, np.uint8), np.full_like(other._pixels, tolerance.levels)
            low, high = cv2.erode(other._pixels, square), cv2.dilate(other._pixels, square)
            other._ranges[tolerance] = cv2.subtract(low, levels), cv2.add(high, levels)
        gain = min(max(other._mean / self._mean, 1 / _MAX_GAIN), _MAX_GAIN)
        within = cv2.inRange(cv2.convertScaleAbs(self._pixels, alpha=gain), *other._ranges[tolerance])
        return within.size - cv2.countNonZero(within)


def distinct_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yield the frames that show something new. A change counts however small a part of the frame it is.

    A sudden change is kept at once. Of a slow or a faint one, the most changed frame of each pause is kept.
    """
    seen: deque[_View] = deque(maxlen=_REMEMBERED)  # the one that the video showed last comes first
    best: tuple[int, Frame, _View] | None = None
    since = 0.0  # when the change began

    def if_new(frame: Frame, view: _View) -> list[Frame]:
        if same := next((earlier for earlier in seen if view.difference(earlier, _STILL) < _MIN_PIXELS), None):
            seen.remove(same)
        seen.appendleft(same or view)
        return [] if same else [frame]

    for frame in frames:
        view = _View(frame)
        change = view.difference(seen[0], _STILL) if seen else _MIN_PIXELS
        if change >= _MIN_PIXELS and (not seen or view.difference(seen[0], _SLOW) >= _MIN_PIXELS):
            best = None
            yield from if_new(frame, view)
        elif change >= (best[0] if best else _MIN_PIXELS):
            best, since = (change, frame, view), since if best else frame.seconds
        if best and frame.seconds - since >= _PAUSE:
            yield from if_new(*best[1:])
            best = None
    if best:
        yield from if_new(*best[1:])


def expand_videos(records: Iterable[Record], notes: ReadNotes, progress: Progress) -> Iterator[Record]:
    """Replace the record of a video by one for each of its frames, with the video's class and split."""
    known: dict[Path, Path] = {}
    for record in records:
        if not is_video(record.path):
            yield record
            continue
        path = Path(record.path)
        try:
            folder = _frames_folder(path, notes.media)
            if known.setdefault(folder, path) != path:
                raise VideoError(path, f"it is the same video as {known[folder]}")
            manifest = _stored_manifest(folder) or _unpack(path, folder, progress)
        except VideoError as error:
            notes.skip(record.path, error.reason)
            continue
        if manifest.cut_off:
            notes.tally("Videos that are cut off or damaged, of which the readable frames were taken", path.name)
        if manifest.thinned:
            notes.tally(f"Videos so long that at most {limits.VIDEO_FRAMES:,} frames were taken from each", path.name)
        yield from (Record(str(folder / name), label=record.label, split=record.split) for name in manifest.names)


def numbered_frames(video: str, numbers: Collection[int], notes: ReadNotes, progress: Progress) -> dict[int, str]:
    """Unpack the frames that a label file refers to, and return the path of each that the video has."""
    path, paths, last = Path(video), {}, max(numbers, default=0)
    unpacker = Unpacker(video, notes)
    try:
        with Video(path) as frames:
            for frame in itertools.takewhile(lambda frame: frame.number <= last, frames):
                progress(f"Taking frames from {path.name}", frame.number, last + 1)
                if frame.number in numbers:
                    paths[frame.number] = unpacker.save(_frame_name(_clip_name(path), frame), _encoded(frame))
    except VideoError as error:
        notes.skip(video, error.reason)
    unpacker.finish()
    return paths


def _frame_name(clip: str, frame: Frame) -> str:
    return f"{clip}_frame{frame.number:06}.jpg"  # the name that marks the frames of a clip


def _encoded(frame: Frame) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(frame.image, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()


def _frames_folder(video: Path, media: Path) -> Path:
    """It is found by the video's content, so the same video adds no frames again, under any name."""
    try:
        size = video.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        with video.open("rb") as file:
            for start in range(0, size, max(_PROBE_BYTES, size // _PROBES)):
                file.seek(start)
                digest.update(file.read(_PROBE_BYTES))
    except OSError as error:
        raise VideoError(video, str(error.strerror).lower()) from error
    key = digest.hexdigest()[:16]
    return next(media.glob(f"[!.]*-{key}"), media / f"{_clip_name(video)}-{key}")


def _clip_name(video: Path) -> str:
    return safe_name(video.stem[:40])


def _stored_manifest(folder: Path) -> _Manifest | None:
    with suppress(OSError, ValueError, TypeError):
        manifest = _Manifest(**json.loads((folder / _MANIFEST).read_bytes()))
        if {path.name for path in folder.iterdir()}.issuperset(manifest.names):
            return manifest
    return None


def _unpack(path: Path, folder: Path, progress: Progress) -> _Manifest:
    manifest, end, clip = _Manifest(), 0.0, folder.name.rpartition("-")[0]

    def counted(video: Video) -> Iterator[Frame]:
        nonlocal end
        for frame in video:
            progress(
                f"Taking frames from {path.name}", frame.number, video.frame_count * (frame.number < video.frame_count)
            )
            manifest.decoded, end = frame.number + 1, frame.seconds
            yield frame

    with Video(path) as video, storage.atomic_folder(folder, replace=True) as draft:
        for frame in distinct_frames(counted(video)):
            # The limit is spread over the whole video, and a tenth of it is there from the start.
            share = min(1, 0.1 + 0.9 * frame.number / video.frame_count) if video.frame_count else 1
            if len(manifest.names) >= share * limits.VIDEO_FRAMES:
                manifest.thinned = True
                continue
            manifest.names.append(_frame_name(clip, frame))
            (draft / manifest.names[-1]).write_bytes(_encoded(frame))
        manifest.cut_off = max(manifest.decoded, end * video.fps + 1) < _COMPLETE * video.frame_count
        (draft / _MANIFEST).write_text(json.dumps(asdict(manifest)), encoding="utf-8")
    return manifest
