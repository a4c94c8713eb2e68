"""Published weights: the one thing that Lenscast fetches from the network, and only once."""

import io
import os
from pathlib import Path
from typing import Any

from lenscast.core import home
from lenscast.core.errors import Cancelled, LenscastError
from lenscast.core.progress import Progress

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import huggingface_hub

WEIGHTS_FILE = "model.safetensors"
REVISIONS = {
    "PaddlePaddle/PP-OCRv6_small_det_onnx": "28fe5895c24fd108c19eb3e8479f4ab385fbfc62",
    "PaddlePaddle/PP-OCRv6_small_rec_onnx": "b8f84f0b80c529de40b4fbb3544b84fa7233a513",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/mobilenetv3_small_100.lamb_in1k": "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
"""The commit of each repository on Hugging Face. Of any other, which a user has to name, the newest is taken."""


class DownloadError(LenscastError):
    """Published weights that could not be had."""


def place_in(folder: Path, source: str, file: str = WEIGHTS_FILE) -> Path:
    """Where a folder of weights holds a repository's file."""
    return folder / source / file


def cached_weights(source: str, file: str = WEIGHTS_FILE) -> Path | None:
    """The file in the user's folder of weights, or else in Hugging Face's cache."""
    if (copied := place_in(home.weights_folder(), source, file)).is_file():
        return copied
    found = huggingface_hub.try_to_load_from_cache(source, file, revision=REVISIONS.get(source))
    return Path(found) if isinstance(found, str) else None


def download(source: str, progress: Progress, file: str = WEIGHTS_FILE, advice: str = "") -> Path:
    """`advice` ends the error's message: what else the user can do."""
    if path := cached_weights(source, file):
        return path
    message = f"Downloading the weights of {source}"
    progress(message, 0, 0)
    try:
        bar = _progress_bar(message, progress)
        return Path(huggingface_hub.hf_hub_download(source, file, revision=REVISIONS.get(source), tqdm_class=bar))
    except Cancelled:
        raise
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        if isinstance(error, OSError) and error.errno and error.filename:
            raise
        raise DownloadError(
            f"The weights of {source} could not be downloaded ({type(error).__name__}). Connect to the internet once; "
            f"or run 'lenscast fetch-weights FOLDER {source}' on another computer, and copy what FOLDER holds into "
            f"{home.weights_folder()}. {advice}".rstrip()
        ) from error


def _progress_bar(message: str, progress: Progress) -> Any:
    """A class of tqdm bars. With Xet the client makes two, for the bytes received and for those written."""
    from huggingface_hub.utils import tqdm

    furthest = 0

    class Reporting(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "file": io.StringIO(), "disable": False})
            self._size = int(self.total or 0)  # the client raises `total` if more than that is received

        def update(self, n: float | None = 1) -> None:
            nonlocal furthest
            super().update(n)
            furthest = max(furthest, min(int(self.n), self._size))
            progress(message, furthest, self._size)

    return Reporting
