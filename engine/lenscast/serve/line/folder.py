"""A folder that a camera fills. Each image in it is given once, when it has been wholly written."""

import hashlib
import logging
import os
import queue
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from lenscast.core.filenames import is_system_file, natural_key
from lenscast.core.images import ImageError, is_image, read_native, require_single_page
from lenscast.runtime.frame_sources import Frame, FrameSource, file_stamp

_MAX_BYTES = 1 << 30
_SETTLE_S = 1.0  # without a change, before a file of a format that has no end mark is taken
_GIVE_UP_S = 5.0  # without a change, before a file that does not decode is called unreadable
_STALLED_S = 60.0  # the same, for a file that its writer still has open
_RECHECK_S, _RESCAN_S = 0.05, 0.25
_SCAN_SHARE = 0.02  # of one core, at most
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
]
_log = logging.getLogger("lenscast.watch")


@dataclass(slots=True)
class _Waiting:
    stamp: int
    changed: float  # when that stamp was first seen, by our clock, since a network share has its own
    due: float = 0  # when to look at the file again
    written: bool = False  # a writer was seen to change it
    closed: bool = False  # and to close it


class WatchedFolder(FrameSource):
    """The system's notifications give new files at once. Scans find the others, such as those on a network share.

    `judged` has the file, stamp and checksum of each image that an earlier run has judged.
    """

    def __init__(self, folder: Path, judged: Iterable[tuple[str, int, int]] = (), skip: Path | None = None) -> None:
        self.name, self._skip, self._device = str(folder), str(skip), folder.stat().st_dev
        self._judged: dict[int, int] = {}  # only files that are still there, and as numbers, to save memory
        for file, stamp, checksum in judged:
            if os.path.lexists(file):
                self._judged[hash(file)] = stamp << 64 | checksum
        self._waiting: OrderedDict[str, _Waiting] = OrderedDict()
        self._events: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
        self._closed, self._observer = threading.Event(), Observer()
        self._observer.schedule(_Forwarder(self._events), self.name, recursive=True, event_filter=_EVENTS)
        try:
            self._observer.start()
        except OSError as error:  # the system allows only so many
            _log.warning("New files in %s are found by scanning only: %s.", folder, error.strerror)
        pause = self._scan()
        self._take_events(0)
        self._scanner = threading.Thread(target=self._rescan, args=(pause,), name="lenscast-folder", daemon=True)
        self._scanner.start()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def take(self, timeout: float) -> Frame | None:
        deadline = time.monotonic() + timeout
        self._take_events(0)
        while not (frame := self._first_whole()) and (left := deadline - time.monotonic()) > 0:
            self._take_events(min(left, _RECHECK_S))
        return frame

    def close(self) -> None:
        self._closed.set()
        self._observer.stop()
        self._scanner.join()

    def _take_events(self, timeout: float) -> None:
        with suppress(queue.Empty):
            self._note(*self._events.get(timeout=timeout))
            for _ in range(self._events.qsize()):
                self._note(*self._events.get_nowait())

    def _note(self, kind: str, file: str) -> None:
        if not self._is_wanted(file):
            return
        try:
            stamp = file_stamp(file)
        except OSError:
            if kind == events.EVENT_TYPE_DELETED:
                self._judged.pop(hash(file), None)
            return
        if not self._is_judged(file, stamp):
            entry = self._waiting.setdefault(file, _Waiting(stamp, time.monotonic()))
            entry.written |= kind == events.EVENT_TYPE_MODIFIED and sys.platform == "linux"  # only it reports closing
            entry.closed |= kind == events.EVENT_TYPE_CLOSED
            entry.due = 0

    def _first_whole(self) -> Frame | None:
        now, done, frame = time.monotonic(), [], None
        for file, entry in self._waiting.items():
            if entry.due > now:
                continue
            entry.due = now + _RECHECK_S
            try:
                frame = self._read(file, entry, now)
            except FileNotFoundError:  # renamed, or the share is away; a scan finds it again
                done.append(file)
            if frame:
                done.append(file)
                before, self._judged[hash(file)] = self._judged.get(hash(file)), frame.stamp << 64 | frame.checksum
                if not (frame.data and before and before % 2**64 == frame.checksum):
                    break
                frame = None  # only its date has changed, as when a copy ends
        for file in done:
            del self._waiting[file]
        return frame

    def _read(self, file: str, entry: _Waiting, now: float) -> Frame | None:
        """Give None while the file may still be growing."""
        quiet, is_open, data = now - entry.changed, entry.written and not entry.closed, b""
        overdue = quiet >= (_STALLED_S if is_open else _GIVE_UP_S)
        try:
            if (stamp := file_stamp(file)) != entry.stamp:
                entry.stamp, entry.changed, quiet, overdue = stamp, now, 0, False
            data = _file_bytes(file)
            ended = _has_end_mark(data)
            is_whole = entry.closed or (quiet >= _SETTLE_S and not is_open) if ended is None else ended
            if not (is_whole or overdue) or file_stamp(file) != stamp:
                return None
            pixels = read_native(data)
            require_single_page(data)
        except FileNotFoundError:
            raise
        except (ImageError, OSError) as error:  # Windows refuses to read a file that is being written
            if not overdue:
                entry.due = now + 10 * _RECHECK_S
                return None
            message = f"The image cannot be read: {error.reason if isinstance(error, ImageError) else error.strerror}."
            return Frame(file=file, error=message, data=data, stamp=entry.stamp, checksum=_checksum(data))
        return Frame(file=file, pixels=pixels, data=data, stamp=stamp, checksum=_checksum(data))

    def _is_wanted(self, file: str) -> bool:
        hidden = any(map(is_system_file, filter(None, file[len(self.name) :].split(os.sep))))  # noqa: PTH206
        return is_image(file) and not hidden and not file.startswith(self._skip + os.sep)

    def _is_judged(self, file: str, stamp: int) -> bool:
        return self._judged.get(hash(file), -1) >> 64 == stamp

    def _rescan(self, pause: float) -> None:
        while not self._closed.wait(pause):
            pause = self._scan()

    def _scan(self) -> float:
        """Report new files, oldest first, and forget those that are gone. Return the seconds until the next scan."""
        started, gone, new = time.thread_time(), self._judged.copy(), []
        try:
            for file in self._files(self.name):
                gone.pop(hash(file), None)
                with suppress(FileNotFoundError):
                    if file not in self._waiting and not self._is_judged(file, file_stamp(file)):
                        new.append((Path(file).stat().st_mtime_ns, file))
            self.connected = True
            if Path(self.name).stat().st_dev == self._device:  # an unmounted share leaves an empty folder
                for key in [key for key, value in gone.items() if self._judged.get(key) == value]:
                    self._judged.pop(key, None)
        except OSError as error:
            if self.connected:
                _log.warning("The folder %s is lost: %s.", self.name, error.strerror)
            self.connected = False
        for _, file in sorted(new, key=lambda each: (each[0], natural_key(each[1]))):
            self._events.put(("found", file))
        return max(_RESCAN_S, (time.thread_time() - started) / _SCAN_SHARE)

    def _files(self, folder: str) -> Iterator[str]:
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_system_file(entry.name) or entry.path == self._skip:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    with suppress(FileNotFoundError, PermissionError):  # such as lost+found
                        yield from self._files(entry.path)
                elif is_image(entry.name):
                    yield entry.path


class _Forwarder(events.FileSystemEventHandler):
    def __init__(self, to: queue.SimpleQueue[tuple[str, str]]) -> None:
        self._to = to

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if event.dest_path:  # a file is renamed once it is whole
            self._to.put((events.EVENT_TYPE_DELETED, os.fsdecode(event.src_path)))
            self._to.put((events.EVENT_TYPE_CLOSED, os.fsdecode(event.dest_path)))
        else:
            self._to.put((event.event_type, os.fsdecode(event.src_path)))


def _file_bytes(file: str) -> bytes:
    path = Path(file)
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise ImageError(file, "it is no ordinary file, or is larger than 1 GB")
    return path.read_bytes()


def _has_end_mark(data: bytes) -> bool | None:
    """Whether a PNG or a JPEG has its end. None where that cannot be told, as when a camera pads its JPEGs."""
    if data.startswith(b"\x89PNG"):
        return b"IEND\xaeB`\x82" in data[-65536:]
    return True if data.startswith(b"\xff\xd8") and data.endswith(b"\xff\xd9") else None


def _checksum(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8])
