"""Makes thumbnails. Those of large files are stored in the project's cache, which is safe to delete."""

import hashlib
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.images import read_image, resize
from lenscast.core.intensity_range import Intensity

SIDE = 512  # of the longer edge: the largest tile on a screen at 200%
_VERSION = 1
_MIN_CACHED_BYTES = 300_000  # bytes; a smaller file decodes about as fast as its thumbnail would


def thumbnail(path: str, cache: Path, intensity: Intensity | None = None) -> NDArray[np.uint8]:
    """Return the upright RGB image with no side longer than `SIDE`. It is thread-safe."""
    cached = _cache_path(path, cache, intensity)
    if cached:
        with suppress(LenscastError):  # not there yet, or damaged
            return read_image(cached)
    image = read_image(path, intensity, SIDE // 2)
    height, width = image.shape[:2]
    scale = min(1, SIDE / max(height, width))
    image = resize(image, max(1, round(width * scale)), max(1, round(height * scale)))
    if cached:
        data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
        with suppress(OSError):  # a full or read-only disk only makes browsing slower
            cached.parent.mkdir(parents=True, exist_ok=True)
            storage.write_bytes(cached, data.tobytes())
    return image


def _cache_path(path: str, cache: Path, intensity: Intensity | None) -> Path | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    if status.st_size < _MIN_CACHED_BYTES:
        return None
    name = hashlib.sha256(ascii((_VERSION, path, status.st_size, status.st_mtime_ns, intensity)).encode()).hexdigest()
    return cache / "thumbnails" / name[:2] / f"{name[2:32]}.jpg"
