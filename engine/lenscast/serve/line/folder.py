"""A folder that a camera fills. Each image in it is given once, when it has been wholly written."""

import hashlib
import logging
import os
import queue
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from lenscast.core.filenames import is_system_file, natural_key
from lenscast.core.image_pages import require_single_page
from lenscast.core.images import ImageError, is_image, read_native
from lenscast.runtime.frame_sources import Frame, FrameSource, file_stamp

_MAX_BYTES = 1 << 30
_SETTLE_S = 1.0  # without a change, before a file of a format that has no end mark is taken
_HOLD_S = 2.0  # for which a file that is not whole yet holds up the later ones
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
    seen: float = field(default_factory=time.perf_counter)
    due: float = 0  # when to look at the file again
    written: bool = False  # a writer was seen to change it
    closed: bool = False  # and to close it
    closed_stamp: int = 0  # the stamp then, unless it has been changed since


class WatchedFolder(FrameSource):
    """The system's notifications give new files at once. Scans find the others, such as those on a network share.

    `judged` has the file, stamp and checksum of each image that an earlier run has judged.
    """

    in_order = False  # whether a file always waits for the earlier ones, however long they take

    def __init__(self, folder: Path, judged: Iterable[tuple[str, int, int]] = (), skip: Path | None = None) -> None:
        self.name, self._device = str(folder), folder.stat().st_dev
        self._skip = str(skip) if skip and folder in skip.parents else None
        self._judged: dict[int, int] = {}  # only files that are still there, and as numbers, to save memory
        for file, stamp, checksum in judged:
            if os.path.lexists(file):
                self._judged[hash(file)] = stamp << 64 | checksum
        self._waiting: OrderedDict[str, _Waiting] = OrderedDict()
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()  # run by the taker's thread
        self._closed, self._observer = threading.Event(), Observer()
        forwarder = _Forwarder(lambda event: self._events.put(partial(self._handle, event)))
        self._observer.schedule(forwarder, self.name, recursive=True, event_filter=_EVENTS)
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
        self._take_events(0)
        return len(self._waiting)

    def catch_up(self) -> None:
        """Find the files that are there now, without waiting for the next scan."""
        self._scan()
        self._take_events(0)

    def take(self, timeout: float) -> Frame | None:
        deadline = time.perf_counter() + timeout
        self._take_events(0)
        while not (frame := self._first_whole()) and (left := deadline - time.perf_counter()) > 0:
            self._take_events(min(left, _RECHECK_S))
        return frame

    def close(self) -> None:
        self._closed.set()
        self._observer.stop()
        self._scanner.join()

    def _take_events(self, timeout: float) -> None:
        with suppress(queue.Empty):
            self._events.get(timeout=timeout)()
            for _ in range(self._events.qsize()):
                self._events.get_nowait()()

    def _handle(self, event: events.FileSystemEvent) -> None:
        kind, file = event.event_type, os.fsdecode(event.src_path)
        if event.dest_path:  # a file is renamed once it is whole, and stays the same image
            judged = self._judged.pop(hash(file), None)
            kind, file = events.EVENT_TYPE_CLOSED, os.fsdecode(event.dest_path)
            if judged:
                self._judged[hash(file)] = judged
        self._note(kind, file)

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
            entry = self._waiting.setdefault(file, _Waiting(stamp, time.perf_counter()))
            if kind == events.EVENT_TYPE_MODIFIED:
                entry.written, entry.closed_stamp = sys.platform == "linux", 0  # only it reports closing
            elif kind == events.EVENT_TYPE_CLOSED:
                entry.closed, entry.closed_stamp = True, stamp
            entry.due = 0

    def _forget(self, gone: dict[int, int]) -> None:
        for key, value in gone.items():
            if self._judged.get(key) == value:
                del self._judged[key]

    def _first_whole(self) -> Frame | None:
        now, done, frame = time.perf_counter(), [], None
        for file, entry in self._waiting.items():
            try:
                frame = self._read(file, entry, now) if entry.due <= now else None
            except FileNotFoundError:  # renamed, or the share is away; a scan finds it again
                done.append(file)
                continue
            if frame:
                done.append(file)
                self._judged[hash(file)] = frame.stamp << 64 | frame.checksum
                if not frame.repeated:
                    break
                frame = None
            elif self.in_order or now - entry.seen < _HOLD_S:
                break
        for file in done:
            del self._waiting[file]
        return frame

    def _read(self, file: str, entry: _Waiting, now: float) -> Frame | None:
        """Give None while the file may still be growing."""
        quiet, is_open, data = now - entry.changed, entry.written and not entry.closed, b""
        overdue = quiet >= (_STALLED_S if is_open else _GIVE_UP_S)
        entry.due = now + _RECHECK_S
        try:
            if (stamp := file_stamp(file)) != entry.stamp:
                entry.stamp, entry.changed, quiet, overdue = stamp, now, 0, False
            data = _file_bytes(file)
            if data and (before := self._judged.get(hash(file))) and before % 2**64 == _checksum(data):
                return Frame(file=file, repeated=True, stamp=stamp, checksum=before % 2**64)  # only its date is new
            if (is_whole := _has_end_mark(data)) is None:
                is_whole = stamp == entry.closed_stamp or (quiet >= _SETTLE_S and not is_open)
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
        return is_image(file) and not hidden and not (self._skip and file.startswith(self._skip + os.sep))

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
                with suppress(OSError):  # it has just gone, or is a link that leads nowhere
                    if file not in self._waiting and not self._is_judged(file, file_stamp(file)):
                        new.append((Path(file).stat().st_mtime_ns, file))
            self.connected = True
            if Path(self.name).stat().st_dev == self._device and gone:  # an unmounted share leaves an empty folder
                self._events.put(partial(self._forget, dict(gone.items())))  # `gone` keeps its first size
        except OSError as error:
            if self.connected:
                _log.warning("The folder %s is lost: %s.", self.name, error.strerror)
            self.connected = False
        for _, file in sorted(new, key=lambda each: (each[0], natural_key(each[1]))):
            self._events.put(partial(self._note, "found", file))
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
    def __init__(self, to: Callable[[events.FileSystemEvent], None]) -> None:
        self._to = to

    def dispatch(self, event: events.FileSystemEvent) -> None:
        self._to(event)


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
