"""A bundle: a folder of model files and `bundle.json`, which says how to use them and what was measured."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from lenscast import storage
from lenscast.errors import LenscastError
from lenscast.runtime.backends import BACKENDS
from lenscast.runtime.model import Model
from lenscast.runtime.signature import Signature

FORMAT_VERSION = 1
FILE = "bundle.json"


class Manifest(Signature):
    format_version: int = FORMAT_VERSION
    target: str
    precision: str
    model: str  # the file that the runtime opens
    checksums: dict[str, str]  # file name to SHA-256
    run: str = ""  # the folder of the run that it was made from, relative to the bundle where possible
    verification: dict[str, Any] = Field({})  # empty until it has been checked


class Bundle:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().resolve()
        path = self.folder / FILE
        if not self.exists(self.folder):
            raise LenscastError(f"{self.folder} is not a bundle: it has no {FILE}.")
        try:
            stored = json.loads(path.read_bytes())
            storage.check_version(stored.get("format_version"), FORMAT_VERSION, path)
            self.manifest = Manifest.model_validate(stored)
        except (ValueError, AttributeError, ValidationError) as error:
            raise LenscastError(f"{path} is damaged. Copy or export the bundle again.") from error

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / FILE).is_file()

    def load(self) -> Model:
        """The model in its runtime, once every file has been found unchanged."""
        manifest = self.manifest
        if manifest.verification.get("status") == "failed":
            raise LenscastError(
                f"{self.folder} failed its check and is not to be used. {manifest.verification['message']}"
            )
        for name in {manifest.model, *manifest.checksums}:
            path = self.folder / name
            if not path.is_file() or checksum(path) != manifest.checksums.get(name):
                raise LenscastError(f"{path} is missing or has changed since it was exported. Copy or export it again.")
        return Model(manifest, BACKENDS[manifest.target](self.folder / manifest.model))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    storage.write_text(folder / FILE, manifest.model_dump_json(indent=2) + "\n")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
