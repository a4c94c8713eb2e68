"""Engine functions for a `Worker` to call. Each imports its module only when it runs, in the worker's process.

This keeps torch and the converters out of the window. A function whose module the window may import anyway is passed
to `Worker.call` directly. Nothing here loads Qt.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenscast.core.progress import Progress

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from lenscast.cast.result import Exported
    from lenscast.config import Settings
    from lenscast.doctor import Device
    from lenscast.runtime.metrics.evaluation import Evaluation


def project_for(source: Path) -> Path:
    from lenscast.datasets.importing.importer import project_for

    return project_for(source)


def alternatives(source: str, progress: Progress) -> list[tuple[str, str]]:
    from lenscast.datasets.importing.importer import candidate_formats

    return candidate_formats(source, progress)


def draw_example(folder: Path, progress: Progress) -> Path:
    from lenscast.datasets.synthetic.example import draw_example

    return draw_example(folder, progress=progress)


def devices() -> list["Device"]:
    from lenscast.doctor import devices

    return devices()


def measure_latencies(progress: Progress) -> dict[str, float]:
    from lenscast.backbones.build import measure_latencies

    return measure_latencies(progress)


def evaluate(run: Path, split: str, progress: Progress) -> "Evaluation":
    from lenscast import evaluate

    return evaluate(run, split=split, progress=progress)


def predict(run: Path, file: Path, masks: Path) -> list[dict[str, Any]]:
    from lenscast import predict

    return predict(run, [file], masks=masks)


def heat_map(run: Path, file: str) -> "NDArray[np.float32]":
    from lenscast import heat_map

    return heat_map(run, file)


def export(
    run: Path, targets: list[str], out: Path | None, settings: "Settings", progress: Progress
) -> list["Exported"]:
    from lenscast import export

    return export(run, targets, out=out, settings=settings, progress=progress)
