"""Finds fonts, and knows which characters each one has."""

import bisect
import contextlib
import itertools
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from PIL import ImageFont
from pydantic import BaseModel, ValidationError

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.home import cache_folder

SUFFIXES = (".ttf", ".otf", ".ttc")

_NOT_TEXT = re.compile(r"(?i)symbol|dingbat|w(ing|eb)dings|barcode|emoji|\bmath\b|marlett|ornament")
_SMALL_CAPITALS = re.compile(r"(?i)small ?caps")
_COLOUR_TABLES = ("CBDT", "sbix", "COLR")


class Font(BaseModel):
    path: str
    family: str = ""
    edges: list[int] = []  # the code points at which runs of covered characters start and stop; none if not for text

    def covers(self, character: str) -> bool:
        return bisect.bisect(self.edges, ord(character)) % 2 == 1


class _Cache(BaseModel):
    fonts: dict[str, tuple[int, int, Font]] = {}  # by path: the file's size and time, and what it held then


def find_fonts(places: Sequence[str | os.PathLike[str]] = ()) -> list[Font]:
    """Return the text fonts in these files and folders, or else those installed on this computer."""
    if not places:
        # Small capitals would teach a reader that 'a' looks like 'A'.
        return [font for font in _load_fonts(_files(_system_folders())) if not _SMALL_CAPITALS.search(font.family)]
    paths = [Path(place).expanduser().absolute() for place in places]
    for path in paths:
        if not path.exists():
            raise LenscastError(f"There is no font file or folder at {path}.")
    fonts = _load_fonts(_files(paths))
    for path in paths:
        if not any(Path(font.path).is_relative_to(path) for font in fonts):
            raise LenscastError(
                f"{path} holds no font that can draw text. Give TrueType or OpenType files ({', '.join(SUFFIXES)}); "
                "symbol and colour fonts are left out."
            )
    return fonts


def _system_folders() -> list[Path]:
    home = Path.home()
    if sys.platform == "win32":
        windows = Path(os.environ.get("WINDIR", "C:/Windows"))
        return [windows / "Fonts", home / "AppData/Local/Microsoft/Windows/Fonts"]
    if sys.platform == "darwin":
        return [Path("/System/Library/Fonts"), Path("/Library/Fonts"), home / "Library/Fonts"]
    return [Path("/usr/share/fonts"), Path("/usr/local/share/fonts"), home / ".local/share/fonts", home / ".fonts"]


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if (file == path or file.suffix.lower() in SUFFIXES) and file.is_file():
                yield file


def _load_fonts(files: Iterable[Path]) -> list[Font]:
    cache_file = cache_folder() / "fonts-1.json"
    try:
        cache = _Cache.model_validate_json(cache_file.read_bytes())
    except (OSError, ValidationError):
        cache = _Cache()
    fonts, changed = [], False
    for file in dict.fromkeys(files):
        status = file.stat()
        stamp = status.st_size, status.st_mtime_ns
        if cache.fonts.get(str(file), ())[:2] != stamp:
            cache.fonts[str(file)], changed = (*stamp, _read(file)), True
        fonts.append(cache.fonts[str(file)][2])
    if changed:
        with contextlib.suppress(OSError):  # without a cache it is only slower
            cache_file.parent.mkdir(parents=True, exist_ok=True)
            storage.write_text(cache_file, cache.model_dump_json())
    return [font for font in fonts if font.edges]


def _read(file: Path) -> Font:
    from fontTools import agl, ttLib  # slow to import, and needed only for fonts not seen before

    logging.getLogger("fontTools").setLevel(logging.ERROR)  # it remarks on every oddity of every font
    try:
        ImageFont.truetype(file, 44).getmask("a")
        with ttLib.TTFont(file, fontNumber=0, lazy=True) as font:
            family, glyphs = font["name"].getBestFamilyName() or file.stem, font.getBestCmap() or {}
            pictorial = "OS/2" in font and font["OS/2"].panose.bFamilyType == 5
            pictorial = pictorial or any(table in font for table in _COLOUR_TABLES)
    except Exception:  # a damaged font can fail anywhere in either parser
        return Font(path=str(file))
    # Older symbol fonts keep a Greek letter or a dingbat under 'a', which the glyph's name gives away.
    name = glyphs.get(ord("a"), "a")
    if pictorial or _NOT_TEXT.search(family) or agl.toUnicode(name, isZapfDingbats=True) not in ("", "a", "A"):
        return Font(path=str(file))
    return Font(path=str(file), family=family, edges=_coverage_edges(sorted(glyphs)))


def _coverage_edges(codes: list[int]) -> list[int]:
    runs = ([code for _, code in run] for _, run in itertools.groupby(enumerate(codes), lambda at: at[1] - at[0]))
    return [edge for run in runs for edge in (run[0], run[-1] + 1)]
