"""The PP-OCR pair in the `rapidocr` wheel: as published weights, as a pipeline, and run by RapidOCR itself.

The wheel asks for another build of OpenCV, which would replace ours, so it is installed apart and without that.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from filelock import FileLock

from lenscast.backbones.download import place_in
from lenscast.backbones.ppocr_files import DETECTOR, MODEL_FILE, RECOGNIZER
from lenscast.core import home

VERSION = "3.10.0"
FOLDER = Path(tempfile.gettempdir()) / f"lenscast-rapidocr-{VERSION}"
MODELS = FOLDER / "rapidocr" / "models"
DETECTOR_FILE, RECOGNIZER_FILE = MODELS / "PP-OCRv6_det_small.onnx", MODELS / "PP-OCRv6_rec_small.onnx"
MANUAL = Path(__file__).resolve().parents[2] / "docs" / "pipelines.md"


def install():
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", FOLDER]
    with FileLock(f"{FOLDER}.lock"):
        if not MODELS.is_dir():
            subprocess.run([*pip, "omegaconf", "colorlog", "six", "requests"], check=True)
            subprocess.run([*pip, "--no-deps", f"rapidocr=={VERSION}", "pyclipper", "shapely"], check=True)


def pipeline_file(folder):
    """The manual's own example, which has RapidOCR's default settings."""
    blocks = re.findall(r"```toml\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    (text,) = [block for block in blocks if "PP-OCR" in block]
    path = folder / "ppocr.toml"
    path.write_text(text.replace('model = "', f'model = "{MODELS.as_posix()}/'), encoding="utf-8")
    return path


def peer():
    """Texts for an image's file. Given the models' paths it downloads nothing. Its third model, for turning, is off."""
    sys.path.append(str(FOLDER))
    from rapidocr import RapidOCR

    from lenscast.core.parallel import cores

    reader = RapidOCR(
        params={
            "Global.use_cls": False,
            "Global.log_level": "error",
            "Det.model_path": str(DETECTOR_FILE),
            "Rec.model_path": str(RECOGNIZER_FILE),
            "EngineConfig.onnxruntime.intra_op_num_threads": cores(),
        }
    )
    return lambda file: list(getattr(reader(file), "txts", None) or ())


def copy_as_published(weights):
    """Puts the pair in a folder of weights, as the user of a computer with no network would put PaddlePaddle's own."""
    install()
    for source, name in (DETECTOR, DETECTOR_FILE), (RECOGNIZER, RECOGNIZER_FILE):
        place = place_in(Path(weights), source, MODEL_FILE)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(name, place)


@contextmanager
def as_published(folder):
    """Gives Lenscast, and the processes that it starts, a home in `folder` whose weights are the pair."""
    with patch.dict(os.environ, LENSCAST_HOME=str(folder)):
        copy_as_published(home.weights_folder())
        yield
