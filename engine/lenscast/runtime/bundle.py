"""A bundle is a folder of model files and `bundle.json`, which says how to use them and what was measured."""

import hashlib
import json
import weakref
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from lenscast.core import storage
from lenscast.core.archives import unpack
from lenscast.core.errors import LenscastError
from lenscast.core.filenames import user_path
from lenscast.core.progress import silent
from lenscast.runtime.backends import BACKENDS
from lenscast.runtime.model import Model
from lenscast.runtime.reading import RECOGNIZER, ReadingModel
from lenscast.runtime.signature import Signature

FORMAT_VERSION = 2
FILE = "bundle.json"
CARD = "card.html"
_CHECKSUM_KEY = "checksum"  # the key under which `bundle.json` holds its own


class Manifest(Signature):
    format_version: int = FORMAT_VERSION
    target: str
    precision: str
    model: str  # the file, or folder, that the runtime opens
    checksums: dict[str, str]  # file name to SHA-256
    run: str = ""  # the folder of the run that it was made from, relative to the bundle where possible
    recognizer: Literal["recognizer"] | None = None  # the folder of a second bundle, which reads this one's lines
    verification: dict[str, Any] = Field({})  # empty until it has been checked


class Bundle:
    """Opens a bundle's folder, or a zip of it, which is unpacked for as long as the bundle or its model is in use."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.source = user_path(folder)
        if not self.exists(self.source):
            raise LenscastError(f"{self.source} is not a bundle: it has no {FILE}.")
        self.folder = self._unpack() if self.source.is_file() else self.source
        try:
            stored = json.loads((self.folder / FILE).read_bytes())
            storage.check_version(stored.get("format_version"), FORMAT_VERSION, self.source / FILE)
            self.manifest = Manifest.model_validate(stored)
        except (ValueError, AttributeError, RecursionError) as error:
            raise LenscastError(f"{self.source / FILE} is damaged. Copy or export the bundle again.") from error
        self._edited = _CHECKSUM_KEY in stored and stored.pop(_CHECKSUM_KEY) != _manifest_checksum(stored)

    def __fspath__(self) -> str:
        return str(self.source)

    @staticmethod
    def exists(folder: Path) -> bool:
        """Any zip counts, so that opening it can say what is wrong with it."""
        return (folder / FILE).is_file() or (folder.suffix.lower() == ".zip" and folder.is_file())

    def check_usable(self) -> None:
        """Refuses a bundle that failed its check, or that Lenscast has no runtime for."""
        manifest = self.manifest
        if manifest.verification.get("status") == "failed":
            raise LenscastError(
                f"{self.source} failed its check and is not to be used. {manifest.verification['message']}"
            )
        if manifest.target not in BACKENDS:
            raise LenscastError(
                f"Lenscast cannot run {self.source}, whose target is {manifest.target}. "
                f"Its {CARD} says how to check and use it on the device."
            )

    def load(self) -> Model:
        """Verifies the checksums, and loads the model in its runtime."""
        manifest = self.manifest
        if name := self._changed_file():
            raise LenscastError(
                f"{self.source / name} is missing or has changed since it was exported. Copy or export it again."
            )
        self.check_usable()
        backend, recognizer = BACKENDS[manifest.target](self.folder / manifest.model), self.recognizer()
        if recognizer:
            model: Model = ReadingModel(manifest, backend, recognizer.load(), self.source)
        else:
            model = Model(manifest, backend, self.source)
        weakref.finalize(model, id, self)  # holds the unpacked files, which a runtime may read late
        return model

    def recognizer(self) -> "Bundle | None":
        return Bundle(self.folder / self.manifest.recognizer) if self.manifest.recognizer else None

    def _changed_file(self) -> str | None:
        if self._edited:
            return FILE
        known, model = self.manifest.checksums, self.manifest.model
        for name in known if (self.folder / model).is_dir() else {model, *known}:
            if not (self.folder / name).is_file() or checksum(self.folder / name) != known.get(name):
                return name
        return None

    def _unpack(self) -> Path:
        self._unpacked = storage.Scratch()
        scratch = self._unpacked.path
        if damaged := unpack(self.source, scratch / "bundle", silent):
            raise LenscastError(f"{damaged[0].path} cannot be read: {damaged[0].reason}. Copy the zip again.")
        found = [path.parent for path in scratch.rglob(FILE)]
        found = [folder for folder in found if not (folder.name == RECOGNIZER and folder.parent in found)]
        if not found:
            raise LenscastError(f"{self.source} is not a bundle: it has no {FILE}.")
        if len(found) > 1:
            raise LenscastError(f"{self.source} holds {len(found)} bundles. Unpack it and name one of them.")
        return found[0]


def write_manifest(folder: Path, manifest: Manifest) -> None:
    stored = json.loads(manifest.model_dump_json())
    text = json.dumps(stored | {_CHECKSUM_KEY: _manifest_checksum(stored)}, indent=2, ensure_ascii=False)
    storage.write_text(folder / FILE, text + "\n")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _manifest_checksum(stored: dict[str, Any]) -> str:
    """Hashes the values and their order, so that other line ends or indents do not count as a change."""
    return hashlib.sha256(json.dumps(stored).encode()).hexdigest()
