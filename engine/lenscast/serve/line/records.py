"""`results.csv`, which has one row for each inspection and also tells a later start what has been judged."""

import csv
import io
import logging
import os
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from lenscast.core.errors import LenscastError
from lenscast.core.tables.cells import escape_formula, unescape_formula
from lenscast.runtime.decoders.multi_label import label_of
from lenscast.serve.line.inspection import Inspection

FILE = "results.csv"
_ANSWER_COLUMNS = "label", "score", "text", "code"
COLUMNS = (
    *("time", "number", "file", "frame", "passes", "verdict", "cause", "reasons", "unfamiliar"),
    *(*_ANSWER_COLUMNS, "ms", "model", "kept", "stamp"),
)
_MAX_UNWRITTEN = 100_000  # rows that wait in memory for a full disk
_MAX_CELL = 4096  # characters
_SYNC_S = 1.0
_NUMBER = re.compile(rb"\n\0*\d{4}-[^,\n]*,(\d{1,18})[.,]")
_STAMP_AT_END = re.compile(rb",[0-9a-f]{16}:[0-9a-f]{16}\r?$")
_ONE_LINE = str.maketrans({"\n": "␊", "\r": "␍", "\0": "␀"})
_FROM_ONE_LINE = {ord(shown): code for code, shown in _ONE_LINE.items()}
_log = logging.getLogger("lenscast.watch")


class Records:
    """Each row is one line and one write, so a kill leaves at most a part of the last, which the next start removes."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.problem, self.last_number = folder / FILE, "", 0
        self._lock = FileLock(folder / f".{FILE}.lock", thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise LenscastError(f"Another 'lenscast watch' is writing to {folder}. Choose another folder.") from None
        self._unwritten: deque[bytes] = deque(maxlen=_MAX_UNWRITTEN)
        self._header = b"\xef\xbb\xbf" + _line(COLUMNS)  # without the mark, Excel reads the computer's code page
        try:
            self._file = self._open()
        except BaseException:
            self._lock.release()
            raise
        self.flush()
        self._closed = threading.Event()
        self._syncer = threading.Thread(target=self._sync, name="lenscast-records", daemon=True)
        self._syncer.start()

    def judged(self) -> Iterator[tuple[str, int | None, int, int]]:
        """Yield the file, frame number, stamp and checksum of each row that is about a file."""
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            for line in file:  # singly, so that a line that a power cut has damaged spoils no other
                with suppress(ValueError, csv.Error):
                    row = dict(zip(COLUMNS, next(csv.reader([line.rpartition("\0")[2]])), strict=True))
                    stamp, checksum = (int(part, 16) for part in row["stamp"].split(":"))
                    name = unescape_formula(row["file"]).translate(_FROM_ONE_LINE)
                    yield _with_surrogates(name), int(row["frame"]) if row["frame"] else None, stamp, checksum

    def add(self, inspection: Inspection, kept: str) -> None:
        frame = inspection.frame
        values = {key: inspection.answer.get(key) for key in _ANSWER_COLUMNS} | inspection.summary()
        values["label"] = label_of(inspection.answer)
        values |= {"kept": kept, "stamp": f"{frame.stamp:016x}:{frame.checksum:016x}" if frame.stamp else None}
        self._unwritten.append(_line(values[column] for column in COLUMNS))
        self.flush()

    def flush(self) -> None:
        """Write the rows that wait, as far as the disk takes them."""
        try:
            if self._unwritten and not self._is_in_place():  # or the rows would go to a file that nobody can open
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._open()
            while self._unwritten:
                self._append(self._unwritten[0])
                self._unwritten.popleft()
            self.problem = ""
        except (OSError, LenscastError) as error:
            cause = f"{self.path} cannot be written: {error.strerror}." if isinstance(error, OSError) else error
            problem = f"{cause} Its rows wait in memory."
            if problem != self.problem:
                _log.error("%s", problem)
            self.problem = problem

    def close(self) -> None:
        self.flush()
        if self._unwritten:
            _log.error("%d rows could not be written to %s.", len(self._unwritten), self.path)
        self._closed.set()
        self._syncer.join()
        self._file.close()
        self._lock.release()

    def _is_in_place(self) -> bool:
        with suppress(OSError):
            if not self._file.closed and os.path.samestat(os.fstat(self._file.fileno()), self.path.stat()):
                return True
        self._file.close()
        return False

    def _open(self) -> io.FileIO:
        file = io.FileIO(self.path, "a+")
        file.seek(0)
        if not self._header.startswith(file.read(len(self._header))):
            file.close()
            raise LenscastError(
                f"{self.path} was not written by 'lenscast watch', or another program has saved it since. "
                "Move it away, or choose another folder."
            )
        start = file.seek(max(file.seek(0, os.SEEK_END) - (1 << 20), 0))
        tail = file.readall()
        unended = tail.rpartition(b"\n")[2]
        file.truncate(start + len(tail) - len(unended))
        if _STAMP_AT_END.search(unended):  # a whole row, as an editor leaves it
            self._unwritten.appendleft(unended.rstrip() + b"\r\n")
        else:
            tail = tail.removesuffix(unended)
        self.last_number = max(map(int, _NUMBER.findall(tail)), default=0)
        with suppress(OSError):  # the first row will try again
            self._file = file
            self._append(b"")
        return file

    def _append(self, line: bytes) -> None:
        size = self._file.seek(0, os.SEEK_END)
        data = line if size else self._header + line
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError:
            self._file.truncate(size)
            raise

    def _sync(self) -> None:
        """A power cut loses at most the last second's rows, whose files the next start then judges."""
        closed = False
        while not closed:
            closed = self._closed.wait(_SYNC_S)
            with suppress(OSError, ValueError):  # it is closed for a moment when it has been moved away
                os.fsync(self._file.fileno())


def _line(cells: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, cells))
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, int | float):
        return value
    return escape_formula(str(value)[:_MAX_CELL].translate(_ONE_LINE))


def _with_surrogates(name: str) -> str:
    """Restore the bytes of a file's name that were not UTF-8, which are written as \\udcXX."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda found: chr(int(found[1], 16)), name)
