"""Unpacks images from container files into the project, so that every sample is an ordinary file."""

import hashlib
import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core.filenames import name_of, safe_name, stem_of
from lenscast.datasets.parsing.reading import ReadNotes

_SIGNATURES = {b"\xff\xd8\xff": ".jpg", b"\x89PNG": ".png", b"GIF8": ".gif", b"BM": ".bmp", b"RIFF": ".webp"}
_SIGNATURES |= {b"II*\0": ".tif", b"MM\0*": ".tif"}


def unpack_folder(container: Path, media: Path) -> Path:
    """Return a container's folder in `media`. It does not depend on the source or on the project's location."""
    identity = container.relative_to(media) if container.is_relative_to(media) else container
    return media / f"{safe_name(container.stem[:40])}-{hashlib.sha256(bytes(identity)).hexdigest()[:8]}"


def encoded_suffix(data: bytes) -> str | None:
    return next((suffix for start, suffix in _SIGNATURES.items() if data.startswith(start)), None)


def encode_image(pixels: NDArray[Any]) -> bytes:
    """Encode grey, RGB or RGBA pixels as PNG, or as TIFF if they are signed or floating-point."""
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    if pixels.ndim == 3 and pixels.shape[2] > 2:
        pixels = pixels.take([2, 1, 0, 3][: pixels.shape[2]], axis=2)
    if pixels.dtype in (np.uint8, np.uint16):
        return cv2.imencode(".png", pixels)[1].tobytes()
    plain = [cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_NONE]  # its default for float colour is lossy
    return cv2.imencode(".tif", pixels.astype(np.float32), plain)[1].tobytes()


class Unpacker:
    """Writes the images of one container.

    Unchanged files are not rewritten, so the import does not check them again.
    """

    def __init__(self, container: str, notes: ReadNotes) -> None:
        self.folder = unpack_folder(Path(container), notes.media)
        self.folder.mkdir(parents=True, exist_ok=True)
        notes.containers[str(self.folder)] = container
        self._stale = set(os.listdir(self.folder))  # noqa: PTH208
        self._stems: set[str] = set()

    def save(self, name: str, data: bytes) -> str:
        """Save an image and return its path. `name` is untrusted, so only its last part is used."""
        stem = safe_name(stem_of(name_of(name.replace("\\", "/")))[-60:]) or "image"
        while stem.lower() in self._stems:
            stem = f"{stem}-{len(self._stems)}"
        self._stems.add(stem.lower())
        path = self.folder / (stem + (encoded_suffix(data) or ".png"))
        if path.name not in self._stale or path.read_bytes() != data:
            path.write_bytes(data)
        self._stale.discard(path.name)
        return str(path)

    def finish(self) -> None:
        """Remove what the container no longer holds."""
        for name in self._stale:
            (self.folder / name).unlink()
