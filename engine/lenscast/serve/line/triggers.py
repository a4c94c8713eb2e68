"""Triggers choose which of a source's images are judged."""

import math
import time
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.runtime.frame_sources import Frame, FrameSource
from lenscast.serve.line.folder import WatchedFolder
from lenscast.serve.line.handshake import Handshake
from lenscast.serve.line.inspection import Fault

POLL_S = 0.1
_REST_S = 0.3
_THUMBNAIL = 96, 72
_CHANGED_LEVELS = 16  # of 255; noise stays below, once a thumbnail has averaged it
_MOVED_SHARE = 0.002  # of the pixels


class Shot(NamedTuple):
    """An image to judge, or the lack of one where it was due."""

    frame: Frame
    fault: Fault = Fault.NONE
    for_plc: bool = True


class Trigger:
    """Takes every image. When the source is lost it gives one fault, which ends the last verdict."""

    ready = True

    def __init__(self, source: FrameSource) -> None:
        self._source, self._connected = source, True

    def poll(self) -> Shot | None:
        """Wait at most a moment for the next image to judge."""
        frame = self._source.take(POLL_S)
        was_connected, self._connected = self._connected, bool(frame) or self._source.connected
        if frame:
            wanted = frame.error or self.wants(frame)  # it sees repeated frames too, so it goes on as it would have
            return _shot(frame) if wanted and not frame.repeated else None
        return self._lost() if was_connected and not self._connected else None

    def wants(self, frame: Frame) -> bool:
        return True

    def _lost(self) -> Shot:
        return Shot(Frame(file=self._source.name, error="The source is lost."), Fault.SOURCE_LOST)


class Interval(Trigger):
    def __init__(self, source: FrameSource, seconds: float) -> None:
        super().__init__(source)
        self._seconds, self._due = seconds, -math.inf

    def wants(self, frame: Frame) -> bool:
        if frame.seconds < self._due - 1e-6:
            return False
        self._due = (self._due if frame.seconds < self._due + self._seconds else frame.seconds) + self._seconds
        return True


class AtRest(Trigger):
    """Fires once when something has moved and then stood still. The first still view is the empty one."""

    def __init__(self, source: FrameSource) -> None:
        super().__init__(source)
        self._anchor: NDArray[Any] | None = None  # the view when the last movement was seen
        self._empty: NDArray[Any] | None = None
        self._since, self._armed = 0.0, True

    def wants(self, frame: Frame) -> bool:
        assert frame.pixels is not None
        view = cv2.resize(frame.pixels, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.int16)
        if self._anchor is None or _differs(view, self._anchor):  # against the anchor, so that creeping counts too
            self._anchor, self._since, self._armed = view, frame.seconds, True
        if frame.seconds - self._since < _REST_S:
            return False
        if self._empty is None or not _differs(view, self._empty):
            self._anchor = self._empty = view  # follows the daylight
            self._armed = False
        fires, self._armed = self._armed, False
        return fires


class PlcTrigger(Trigger):
    """Each trigger takes one image.

    A folder's images go to the triggers in order. So that none goes to another part's trigger, those that are there
    at the start or at a reset are only recorded. Once a trigger has not had its image, the same holds for each image
    that comes before its trigger.
    """

    def __init__(self, source: FrameSource, handshake: Handshake, timeout: float) -> None:
        super().__init__(source)
        self._handshake, self._timeout = handshake, timeout
        self._deadline: float | None = None
        self._folder = source if isinstance(source, WatchedFolder) else None
        if self._folder:
            self._folder.in_order = True
        self.ready, self._out_of_step = not self._folder, False

    def poll(self) -> Shot | None:
        self._follow_plc()
        if self._deadline is None:
            draining = self._folder and (self._out_of_step or not self.ready)
            asked = self._handshake.wait_for_trigger(0 if draining else POLL_S)
            self._follow_plc()
            if not asked:
                return self._unasked() if draining else None
            if not self.ready:
                self._out_of_step = True
                error = "The trigger came while earlier images were still being judged."
                return Shot(Frame(file=self._source.name, error=error), Fault.NOT_READY)
            self._deadline = time.perf_counter() + self._timeout
        frame = self._source.take(min(POLL_S, self._timeout))
        if frame.repeated if frame else self._source.connected and time.perf_counter() < self._deadline:
            return None
        self._deadline = None
        if frame:
            return _shot(frame)
        self.ready, self._out_of_step = not self._source.waiting, True
        error = f"No image came within {self._timeout:g} s of the trigger."
        return (
            Shot(Frame(file=self._source.name, error=error), Fault.NO_IMAGE) if self._source.connected else self._lost()
        )

    def _follow_plc(self) -> None:
        reset, overrun = self._handshake.take_events()
        if self._folder and (reset or overrun):
            self._folder.catch_up()
            self.ready, self._out_of_step = False, overrun

    def _unasked(self) -> Shot | None:
        frame = self._source.take(POLL_S / 20)
        asked = bool(frame) and self.ready and self._handshake.wait_for_trigger(0)
        waiting = self._source.waiting  # first, since a file that comes after a trigger is that trigger's
        if not self._handshake.busy:
            self.ready = not waiting
        return _shot(frame)._replace(for_plc=asked) if frame else None


def parse_trigger(name: str | float | None, has_plc: bool) -> str | float:
    """Return 'every', 'rest', 'plc' or an interval in seconds."""
    name = ("plc" if has_plc else "every") if name in (None, "") else str(name).lower()
    if name == "plc" and not has_plc:
        raise LenscastError("The trigger 'plc' needs --modbus.")
    if name in ("every", "rest", "plc"):
        return name
    with suppress(ValueError):
        if 0 < (seconds := float(name.removesuffix("s"))) < math.inf:
            return seconds
    raise LenscastError(f"The trigger should be every, rest, plc or an interval in seconds, and not '{name}'.")


def make_trigger(kind: str | float, source: FrameSource, handshake: Handshake | None, timeout: float) -> Trigger:
    if handshake and kind == "plc":
        return PlcTrigger(source, handshake, timeout)
    if kind == "every":
        return Trigger(source)
    if isinstance(source, WatchedFolder):
        raise LenscastError("Every image in a folder is judged, so its trigger is 'every' or 'plc'.")
    return AtRest(source) if isinstance(kind, str) else Interval(source, kind)


def _shot(frame: Frame) -> Shot:
    return Shot(frame, Fault.UNREADABLE_IMAGE if frame.error else Fault.NONE)


def _differs(view: NDArray[Any], other: NDArray[Any]) -> bool:
    return bool((np.abs(view - other).max(axis=2) > _CHANGED_LEVELS).mean() > _MOVED_SHARE)
