"""Finds the files of PaddlePaddle's published PP-OCR pair, and reads the recogniser's characters. It needs no torch."""

from pathlib import Path
from typing import NamedTuple

import onnx
import yaml
from google.protobuf.message import DecodeError

from lenscast.backbones.download import download
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress, silent

DETECTOR, RECOGNIZER = "PaddlePaddle/PP-OCRv6_small_det_onnx", "PaddlePaddle/PP-OCRv6_small_rec_onnx"
MODEL_FILE, SETTINGS_FILE = "inference.onnx", "inference.yml"
FILES = {DETECTOR: (MODEL_FILE,), RECOGNIZER: (MODEL_FILE, SETTINGS_FILE)}


class PublishedPair(NamedTuple):
    detector: Path
    recognizer: Path
    characters: list[str]  # the recogniser's outputs after the blank; the last is the space


def published_pair(progress: Progress = silent) -> PublishedPair:
    """Downloads what is not on this computer yet, or raises `DownloadError`."""
    detector, recognizer = published_model(DETECTOR, progress), published_model(RECOGNIZER, progress)
    return PublishedPair(detector, recognizer, characters_of(recognizer))


def published_model(source: str, progress: Progress = silent) -> Path:
    """The ONNX file of `DETECTOR` or `RECOGNIZER`. A recogniser's characters are in it or beside it."""
    path = download(source, progress, MODEL_FILE)
    if SETTINGS_FILE in FILES[source] and not _embedded_characters(read_onnx(path)):
        download(source, progress, SETTINGS_FILE)
    return path


def read_onnx(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise LenscastError(f"There is no weights file at {path}.")
    try:
        return onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise LenscastError(f"{path} is not an ONNX file, or is damaged.") from None


def characters_of(recognizer: Path) -> list[str]:
    """RapidOCR's files have them in their metadata, and PaddlePaddle's have them in a file of settings."""
    return [*(_embedded_characters(read_onnx(recognizer)) or _listed_characters(recognizer)), " "]


def _embedded_characters(model: onnx.ModelProto) -> list[str]:
    lines = next((entry.value for entry in model.metadata_props if entry.key == "character"), "")
    return [character for line in lines.split("\n") if (character := line.removesuffix("\r"))]


def _listed_characters(recognizer: Path) -> list[str]:
    places = recognizer.with_suffix(".yml"), recognizer.with_name(SETTINGS_FILE)
    if not (path := next((place for place in places if place.is_file()), None)):
        raise LenscastError(
            f"{recognizer} does not say which characters it reads. Put the {SETTINGS_FILE} that was published with it "
            "in the same folder."
        )
    try:  # the base loader leaves every value a string, even a digit or a tilde
        characters = yaml.load(path.read_bytes(), yaml.BaseLoader)["PostProcess"]["character_dict"]
    except (yaml.YAMLError, KeyError, TypeError):
        characters = None
    if not (isinstance(characters, list) and all(isinstance(each, str) for each in characters)):
        raise LenscastError(f"{path} has no list of characters at PostProcess.character_dict.")
    return characters
