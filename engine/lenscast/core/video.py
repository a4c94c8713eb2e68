"""Decodes video files, one frame at a time."""

import os
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".3gp", ".ogv"}
    | {".mpg", ".mpeg", ".mts", ".m2ts", ".mjpeg", ".mjpg", ".h264", ".h265"}
)
MAX_PIXELS = 8192 * 8192  # of one frame
_MAX_DAMAGED = 300  # frames in a row that fail to decode before the file counts as ended
_USUAL_FPS = 25.0  # for a file that states none

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg would print a line for every damaged block


class VideoError(LenscastError):
    def __init__(self, path: str | PathLike[str], reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path} cannot be read: {self.reason}."


class Frame(NamedTuple):
    number: int  # from 0
    seconds: float  # from the start of the video
    image: NDArray[np.uint8]  # (height, width, 3), RGB, upright


def is_video(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


class Video:
    """An open video file. Iterating gives its frames once, as a player shows them, and passes over damaged ones."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).absolute()  # FFmpeg takes a relative name with a colon for a URL
        with self.path.open("rb") as file:
            if not file.read(1):
                raise VideoError(path, "it is empty")
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        try:
            self._capture = cv2.VideoCapture(str(self.path), cv2.CAP_FFMPEG)
        finally:
            cv2.utils.logging.setLogLevel(level)
        get = self._capture.get
        if not self._capture.isOpened():
            raise VideoError(path, "it is not a video, or its recording or copying was cut off")
        if get(cv2.CAP_PROP_FRAME_WIDTH) * get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            self.close()
            raise VideoError(path, f"its frames have more than {MAX_PIXELS:,} pixels")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.fps = fps if (fps := get(cv2.CAP_PROP_FPS)) > 0 else _USUAL_FPS
        self.frame_count = int(count) if 0 < (count := get(cv2.CAP_PROP_FRAME_COUNT)) < 2**31 else 0
        """As the file states it, which may be an estimate. It is 0 if unknown."""
        self.damaged = 0  # frames that have been passed over so far

    def __iter__(self) -> Iterator[Frame]:
        number, seconds, failures = 0, -1 / self.fps, 0
        while failures < _MAX_DAMAGED:
            decoded, image = self._capture.read()
            if not decoded:
                failures += 1
                continue
            stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            seconds = stamp if stamp > seconds else seconds + 1 / self.fps  # some containers have no timestamps
            self.damaged += failures
            yield Frame(number, seconds, np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), np.uint8))
            number, failures = number + 1, 0
        if not number:
            raise VideoError(self.path, "no frame of it can be decoded. Convert it to H.264")

    def close(self) -> None:
        self._capture.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
