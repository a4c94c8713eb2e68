"""Times the catalog's backbones on this computer."""

import json
import statistics
import time

import torch

from lenscast.backbones.build import build_backbone
from lenscast.backbones.catalog import CATALOG, LATENCIES_FILE
from lenscast.core import home, storage
from lenscast.core.progress import Progress, silent


def measure_latencies(progress: Progress = silent) -> dict[str, float]:
    """Milliseconds for one 224 px image in PyTorch on the CPU. Nothing is downloaded, and the result is kept."""
    latencies = {}
    for done, name in enumerate(CATALOG):
        progress(f"Timing {name}", done, len(CATALOG))
        backbone = build_backbone(name, 224).eval()
        backbone.fold()
        image, times = torch.zeros(1, 3, 224, 224), []
        with torch.inference_mode():
            for _ in range(6):
                start = time.perf_counter()
                backbone(image)
                times.append(time.perf_counter() - start)
        latencies[name] = round(1000 * statistics.median(times[1:]), 1)
    home.settings_folder().mkdir(parents=True, exist_ok=True)
    storage.write_text(home.settings_folder() / LATENCIES_FILE, json.dumps(latencies))
    return latencies
