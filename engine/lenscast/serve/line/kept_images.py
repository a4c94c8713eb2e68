"""Keeps rejected and unfamiliar images, and a sample of the others, each with its answer, within a disk budget."""

import json
import logging
import queue
import re
import shutil
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from lenscast.core.filenames import suffix_of
from lenscast.core.images import is_image
from lenscast.runtime.frame_sources import Frame
from lenscast.serve.line.inspection import Inspection

SHARES = {"rejected": 0.6, "unfamiliar": 0.25, "passed": 0.15}  # of the budget, by folder
_SAMPLE_EVERY = 50
_MAX_IMAGES = 10_000  # in one folder
_RESERVE_BYTES = 100 << 20  # stay free for the rows
_NAME = re.compile(r"\d{8}-\d{6}-\d{9,}")
_log = logging.getLogger("lenscast.watch")


class KeptImages:
    """Writes on a thread of its own. When a folder has used its share, its oldest images go."""

    def __init__(self, folder: Path, budget_mb: float) -> None:
        self._folder, self._budget, self._others, self.problem = folder, budget_mb * 2**20, 0, ""
        self._images = {kind: deque(_sizes(folder / kind)) for kind in SHARES}
        self._used = {kind: sum(size for _, size in self._images[kind]) for kind in SHARES}
        self._jobs: queue.Queue[tuple[str, str, Inspection] | None] = queue.Queue(8)
        self._writer = threading.Thread(target=self._write_all, name="lenscast-keep", daemon=True)
        self._writer.start()

    def add(self, inspection: Inspection) -> str:
        """Return the image's path in the folder, or '' if it is not kept."""
        frame = inspection.frame
        if not self._budget or (frame.pixels is None and not frame.data):
            return ""
        kind = "unfamiliar" if inspection.unfamiliar else "rejected" if inspection.passes is False else "passed"
        self._others += kind == "passed"
        if kind == "passed" and self._others % _SAMPLE_EVERY != 1:
            return ""
        name = f"{inspection.time:%Y%m%d-%H%M%S}-{inspection.number:09}{_suffix(frame)}"
        self._jobs.put((kind, name, inspection))
        return f"{kind}/{name}"

    def close(self) -> None:
        self._jobs.put(None)
        self._writer.join()

    def _write_all(self) -> None:
        while job := self._jobs.get():
            try:
                self._write(*job)
                self.problem = ""
            except Exception as error:  # judging goes on, whatever happens here
                problem = f"Images cannot be kept in {self._folder}: {getattr(error, 'strerror', None) or error}."
                if problem != self.problem:
                    _log.error("%s", problem)
                self.problem = problem

    def _write(self, kind: str, name: str, inspection: Inspection) -> None:
        frame, images, path = inspection.frame, self._images[kind], self._folder / kind / name
        data, answer = encoded(frame)[0], inspection.to_json()
        size, share = len(data) + len(answer), self._budget * SHARES[kind]
        if size > share:
            raise ValueError("an image is larger than its folder's share of the budget")
        while images and (self._used[kind] + size > share or len(images) >= _MAX_IMAGES):
            oldest, freed = images[0]
            _remove(path.with_name(oldest))
            images.popleft()
            self._used[kind] -= freed
        if shutil.disk_usage(self._folder).free < _RESERVE_BYTES + size:
            raise ValueError("the disk is nearly full")
        path.parent.mkdir(exist_ok=True)
        try:
            path.write_bytes(data)
            path.with_suffix(".json").write_bytes(answer)  # last, so that an image with an answer is whole
        except OSError:
            _remove(path)
            raise
        images.append((name, size))
        self._used[kind] += size


def kept_images(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield each image that is kept in a folder of records, with its inspection's values and `answer`."""
    for kind in SHARES:
        for name, _ in _sizes(folder / kind):
            with suppress(OSError, ValueError):  # it is being written, or has just been removed
                yield folder / kind / name, json.loads((folder / kind / name).with_suffix(".json").read_bytes())


def _sizes(folder: Path) -> Iterator[tuple[str, int]]:
    """Yield the images that have our names, oldest first. Any other file is the user's."""
    for path in sorted(folder.glob("*")):
        if _NAME.fullmatch(path.stem) and is_image(path):
            yield path.name, _size_of(path) + _size_of(path.with_suffix(".json"))


def _size_of(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


def _remove(image: Path) -> None:
    image.with_suffix(".json").unlink(missing_ok=True)
    image.unlink(missing_ok=True)


def encoded(frame: Frame) -> tuple[bytes, str]:
    """Return the image's file as it came, or a frame as JPEG; and the suffix for it."""
    if frame.pixels is None or frame.data:
        return frame.data, _suffix(frame)
    bgr = cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes(), _suffix(frame)


def _suffix(frame: Frame) -> str:
    return suffix_of(frame.file) if frame.data else ".jpg"
