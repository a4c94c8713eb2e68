"""Frames from a video file, a USB camera or a network stream."""

import logging
import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

import cv2
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.core.parallel import prefetch
from lenscast.core.video import Video

_SCHEMES = "rtsp", "rtsps", "http", "https", "tcp", "udp"
_DEVICE = re.compile(r"\d{1,2}|/dev/(video\d+|v4l/.+)")
_MAX_AGE_S = 0.1  # an older frame may show the part before
_OPEN_TIMEOUT_MS, _READ_TIMEOUT_MS = 10_000, 3_000
_RECONNECT_S = 1.0
_log = logging.getLogger("lenscast.watch")

os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(_READ_TIMEOUT_MS // 1000))  # for a USB camera


@dataclass(frozen=True, slots=True, kw_only=True)
class Frame:
    """One image from a source, or the reason why there is none."""

    file: str  # its file, or the camera's address without credentials
    number: int | None = None  # in a video or a stream, from 0
    seconds: float = 0  # by the source's own clock
    pixels: NDArray[Any] | None = None
    error: str = ""
    data: bytes = b""  # the image file as it was read
    stamp: int = 0  # changes whenever the file does
    checksum: int = 0  # of `data`
    repeated: bool = False  # it has been judged before


class SourceEnded(Exception):
    """A video file has no more frames."""


class FrameSource(ABC):
    name: str
    connected = True
    dropped = 0  # frames that nobody took before the next one came

    @property
    def waiting(self) -> int:
        """How many files are known, and have not been given yet."""
        return 0

    @abstractmethod
    def take(self, timeout: float) -> Frame | None:
        """Give a frame that has not been given before, or None if none comes in that many seconds."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class VideoFile(FrameSource):
    """Gives every frame, decoded ahead on another thread. Those up to the one numbered `after` are `repeated`."""

    def __init__(self, path: Path, after: int = -1) -> None:
        self.name, self._video = str(path), Video(path)
        self._frames = prefetch(self._decoded(after, file_stamp(path)), 4)

    def take(self, timeout: float) -> Frame:
        if frame := next(self._frames, None):
            return frame
        raise SourceEnded

    def close(self) -> None:
        self._frames.close()
        self._video.close()

    def _decoded(self, after: int, stamp: int) -> Iterator[Frame]:
        """A frame that does not decode keeps its number, and is given as an error."""
        video, count, seconds = self._video, 0, 0.0

        def frame(number: int, pixels: NDArray[Any] | None, error: str = "") -> Frame:
            values: dict[str, Any] = {"number": number, "seconds": seconds, "stamp": stamp, "repeated": number <= after}
            return Frame(file=self.name, pixels=pixels, error=error, **values)

        for decoded in video:
            number, seconds = decoded.number + video.damaged, decoded.seconds
            yield from (frame(each, None, "The frame is damaged.") for each in range(count, number))
            yield frame(number, decoded.image)
            count = number + 1
        if count < video.frame_count:
            missing = f"The video states {video.frame_count:,} frames, but has {count:,}. It may be cut off or damaged."
            _log.warning("%s", missing)
            # Other formats estimate their length, or count frames that are not shown. An AVI may leave times empty.
            if video.path.suffix.lower() == ".avi" and round(seconds * video.fps) + 1 < video.frame_count:
                yield frame(count, None, missing)


class Camera(FrameSource):
    """Reads without pause, so that no buffer holds old frames, and keeps the newest. A lost camera is reconnected."""

    def __init__(self, address: str) -> None:
        self._address, self.name = address, without_credentials(address)
        self._arrived, self._closed = threading.Condition(), threading.Event()
        self._newest: tuple[int, float, NDArray[Any]] | None = None
        if not (capture := self._open()).isOpened():
            raise LenscastError(
                f"The camera {self.name} cannot be opened. Check its address and its password, that it is "
                "connected, and that no other program is using it."
            )
        self._reader = threading.Thread(target=self._read, args=(capture,), name="lenscast-camera", daemon=True)
        self._reader.start()

    def take(self, timeout: float) -> Frame | None:
        with self._arrived:
            fresh = self._arrived.wait_for(
                lambda: self._newest and time.perf_counter() - self._newest[1] < _MAX_AGE_S and self._newest, timeout
            )
            if not fresh:
                return None
            (number, seconds, bgr), self._newest = fresh, None
        return Frame(file=self.name, number=number, seconds=seconds, pixels=cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))

    def close(self) -> None:
        self._closed.set()
        self._reader.join()

    def _open(self) -> cv2.VideoCapture:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its warnings quote the address
        if _DEVICE.fullmatch(self._address):
            return cv2.VideoCapture(int(self._address) if self._address.isdecimal() else self._address)
        limits = cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _OPEN_TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _READ_TIMEOUT_MS
        threads = cv2.CAP_PROP_N_THREADS, 1  # each further decoding thread holds a frame back
        return cv2.VideoCapture(self._address, cv2.CAP_FFMPEG, [*limits, *threads])

    def _read(self, capture: cv2.VideoCapture) -> None:
        number = 0
        while not self._closed.is_set():
            try:
                decoded, bgr = capture.read()
            except cv2.error:  # as for a USB camera's empty JPEG
                decoded = False
            if decoded != self.connected:
                _log.warning("The camera %s is %s.", self.name, "back" if decoded else "lost")
            with self._arrived:
                self.dropped += self._newest is not None
                self._newest, self.connected = (number, time.perf_counter(), bgr) if decoded else None, decoded
                self._arrived.notify_all()
            number += decoded
            if not decoded:
                capture.release()
                if not self._closed.wait(_RECONNECT_S):
                    capture = self._open()
        capture.release()


def is_camera(source: str | PathLike[str]) -> bool:
    """Whether this names a USB camera, by its number or its device, or a stream."""
    text = fspath(source)
    if text.isdecimal() and Path(text).exists():
        return False
    return bool(_DEVICE.fullmatch(text)) or (text.partition("://")[0].lower() in _SCHEMES and "://" in text)


def without_credentials(address: str) -> str:
    """Drop the user, the password and any settings, since cameras also take passwords in a query or in the path."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        return address
    if settings := re.match(r"([^/]*@)?[\w.-]+(:\d+)?[/?][^@]*?=", rest):  # after which an @ ends no password
        rest = settings[0]
    return f"{scheme}://" + re.sub(r"[?#;].*|[^/?#;]*=.*", "", rest.rpartition("@")[2], flags=re.DOTALL)


def file_stamp(path: str | PathLike[str]) -> int:
    status = Path(path).stat()
    return (status.st_mtime_ns * 1_000_003 + status.st_size) % 2**64
