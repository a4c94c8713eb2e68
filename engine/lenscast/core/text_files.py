"""Reads a text file line by line."""

import gzip
import zlib
from collections.abc import Generator
from pathlib import Path

from lenscast.core.errors import LenscastError

MAX_LINE = 2**24  # characters


def read_lines(path: Path) -> Generator[str, None, None]:
    """Yield each line with its ending. The file is UTF-8, and gzipped if its name ends in .gz."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            while line := file.readline(MAX_LINE + 1):
                if len(line) > MAX_LINE:
                    raise LenscastError(f"{path} has a line of over {MAX_LINE:,} characters. Is it a text file?")
                yield line
    except UnicodeDecodeError:
        raise LenscastError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8).") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise LenscastError(f"{path} cannot be unpacked ({error}). Copy it again from its source.") from None
