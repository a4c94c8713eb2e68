"""Changes a running `serve` or `watch` to a new model, without a gap."""

import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from lenscast.core.errors import LenscastError, explain
from lenscast.runtime import bundle
from lenscast.runtime.frame_sources import file_stamp
from lenscast.serve.bundles import open_bundle
from lenscast.serve.definition import Definition
from lenscast.serve.deployed import model_path
from lenscast.serve.pipeline import Pipeline

_POLL_S = 0.5
_log = logging.getLogger("lenscast.serve")


class LoadedPipeline(NamedTuple):
    pipeline: Pipeline
    checksum: str


class Reloader:
    """Loads the pipeline again when another model is deployed, or a bundle is replaced.

    That happens on a thread of its own. `current` changes only once the new pipeline has loaded and passed `check`.
    """

    def __init__(
        self,
        sources: Sequence[str | PathLike[str]],
        define: Callable[[], Definition],
        *,
        trust: bool = False,
        check: Callable[[Pipeline], object] = lambda pipeline: None,
    ) -> None:
        self._sources, self._define, self._check = sources, define, check
        definition = define()
        self._trusted_code = _code_of(definition) if trust else set()
        self._models = _models_of(definition)
        self._tried = self._stamps()
        self.current = self._load(definition)
        self.problem = ""  # why the newest model was not taken
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="lenscast-reload", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._thread.join()

    def _load(self, definition: Definition) -> LoadedPipeline:
        checksum = ""
        with suppress(OSError, LenscastError):  # loading says better what is missing
            checksum = _checksum_of(definition)  # first, so that a bundle that is replaced meanwhile is loaded again
        pipeline = Pipeline(definition, trust=_code_of(definition) <= self._trusted_code)
        self._check(pipeline)
        if not (pipeline.takes_rows or definition.code_files()):  # a user's op may have side effects
            pipeline.predict(np.zeros((256, 256, 3), np.uint8))  # a runtime's first call is slow
        return LoadedPipeline(pipeline, checksum or _checksum_of(definition))

    def _follow(self) -> None:
        previous = self._tried
        while not self._closed.wait(_POLL_S):
            previous, before = self._stamps(), previous
            if previous == before != self._tried:  # changed, and no longer being copied
                self._reload()

    def _reload(self) -> None:
        self._tried = self._stamps()
        try:
            definition = self._define()
            self._models = _models_of(definition)
            self._tried = self._stamps()
            if _checksum_of(definition) != self.current.checksum:
                self.current = self._load(definition)
                _log.warning("Changed to the model %s.", self.current.checksum)
            self.problem = ""
        except Exception as error:
            self.problem = explain(error) or f"{type(error).__name__}: {error}"
            _log.error("The new model was not taken, and the old one stays. %s", self.problem)

    def _stamps(self) -> dict[Path, int]:
        """A pipeline's TOML file counts by its path alone, since the window saves every edit to it."""
        stamps: dict[Path, int] = {}
        with suppress(OSError, LenscastError):
            for path in [*map(model_path, self._sources), *self._models]:
                stamps[path] = 0
                for file in path.iterdir() if path.is_dir() else [path] * (not Definition.exists(path)):
                    stamps[file] = file_stamp(file)
        return stamps


def _models_of(definition: Definition) -> list[Path]:
    return [step.model for step in definition.steps if step.model]


def _code_of(definition: Definition) -> set[str]:
    return {bundle.checksum(path) for path in definition.code_files() if path.is_file()}


def _checksum_of(definition: Definition) -> str:
    """For one bundle, the SHA-256 of its `bundle.json`, which covers the weights and the thresholds."""
    files = [
        bundle.checksum(open_bundle(path).folder / bundle.FILE if bundle.Bundle.exists(path) else path)
        for step in definition.steps
        for path in step.files().values()
    ]
    steps = [step.with_files(dict.fromkeys(step.files(), Path())) for step in definition.steps]
    if len(files) == len(steps) == 1 and not steps[0].settings:
        return files[0]
    return hashlib.sha256("".join([*files, *(step.model_dump_json() for step in steps)]).encode()).hexdigest()
