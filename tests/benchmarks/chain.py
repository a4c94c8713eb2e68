"""The default chain on decoded images, on one thread, beside the same chain in Albumentations and torchvision v2.

Target: a ratio of at least 1.5 to the faster. All start from the same full-size pixels and end with 224 px bytes;
each peer is timed in every form listed below, and its best counts. Albumentations is installed apart, in the
temporary folder, since it would replace opencv-python.

python tests/benchmarks/chain.py [FOLDER_OF_CLASS_FOLDERS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from commands import FLOWERS, report
from PIL import Image
from torchvision.transforms import v2

from lenscast.aug import Chain
from lenscast.aug.chain import default_chain
from lenscast.core.images import is_image, read_image

SIZE, IMAGES, ROUNDS = 224, 125, 5
PEER = "albumentations==2.0.8", "albucore==0.0.24", "stringzilla", "simsimd"


def import_albumentations():
    folder = Path(tempfile.gettempdir(), "lenscast-albumentations")
    if not folder.is_dir():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", folder, *PEER], check=True)
    sys.path.append(str(folder))
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations

    return albumentations


def contestants(arrays):
    albumentations = import_albumentations()
    ours = Chain(f"{default_chain('classify')} => Resize(width={SIZE}, height={SIZE})")
    rng = np.random.default_rng(0)
    vision = v2.Compose(
        [
            v2.RandomResizedCrop(SIZE, scale=(0.35, 1.0)),
            v2.RandomHorizontalFlip(),
            v2.RandomRotation(10, interpolation=v2.InterpolationMode.BILINEAR),
            v2.ColorJitter(0.2, 0.2, 0.2),
        ]
    )
    album = albumentations.Compose(
        [
            albumentations.RandomResizedCrop((SIZE, SIZE), scale=(0.35, 1.0)),
            albumentations.HorizontalFlip(p=0.5),
            albumentations.Rotate(10, p=1),
            albumentations.ColorJitter(0.2, 0.2, 0.2, hue=0, p=1),
        ]
    )
    return {
        "lenscast": (lambda image: ours(image, rng), arrays),
        "albumentations": (lambda image: album(image=image), arrays),
        "torchvision_tensor": (vision, [torch.tensor(array).permute(2, 0, 1) for array in arrays]),
        "torchvision_pil": (vision, [Image.fromarray(array) for array in arrays]),
    }


def rate(augment, images):
    start = time.perf_counter()
    for image in images:
        augment(image)
    return len(images) / (time.perf_counter() - start)


def main():
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else FLOWERS
    paths = sorted(filter(is_image, folder.rglob("*")))
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    field = contestants([read_image(path).copy() for path in paths[:: max(1, len(paths) // IMAGES)]])
    rounds = [{name: rate(*entry) for name, entry in field.items()} for _ in range(ROUNDS)]
    rates = {name: round(statistics.median(each[name] for each in rounds), 1) for name in field}
    best_peer = max(value for name, value in rates.items() if name != "lenscast")
    figures = {f"{name}_images_per_s": value for name, value in rates.items()}
    report("chain", **figures, ratio=round(rates["lenscast"] / best_peer, 2))


if __name__ == "__main__":
    main()
