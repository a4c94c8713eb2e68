"""Published weights: the one thing that Lenscast fetches from the network, and only once."""

import io
import os
from pathlib import Path
from typing import Any

from lenscast.core.errors import Cancelled, LenscastError
from lenscast.core.progress import Progress

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import huggingface_hub

_FILE = "model.safetensors"
_ADVICE = "set backbones.weights to that file; or set backbones.pretrained=false to train from scratch."


class DownloadError(LenscastError):
    """Published weights that could not be had."""


def cached_weights(source: str, revision: str = "main") -> Path | None:
    found = huggingface_hub.try_to_load_from_cache(source, _FILE, revision=revision)
    return Path(found) if isinstance(found, str) else None


def download(source: str, progress: Progress, revision: str = "main", advice: str = _ADVICE) -> Path:
    """`advice` ends the error's message: what to do with a file that was copied from another computer."""
    if path := cached_weights(source, revision):
        return path

    from huggingface_hub.utils import tqdm

    message = f"Downloading the weights of {source}"

    class Reporting(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            progress(message, int(self.n), int(self.total or 0))

    progress(message, 0, 0)
    try:
        return Path(huggingface_hub.hf_hub_download(source, _FILE, revision=revision, tqdm_class=Reporting))
    except Cancelled:
        raise
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        if isinstance(error, OSError) and error.errno and error.filename:
            raise
        raise DownloadError(
            f"The weights of {source} could not be downloaded ({type(error).__name__}). Connect to the internet once; "
            f"or copy https://huggingface.co/{source}/resolve/{revision}/{_FILE} from another computer and {advice}"
        ) from error
