"""Brings images from the line into a project: those that a station has kept, and new ones from its sources."""

import shutil
import threading
import time
from contextlib import suppress
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from lenscast.core import storage
from lenscast.core.errors import LenscastError, explain_io_errors
from lenscast.core.filenames import safe_name, user_path
from lenscast.core.progress import Progress, silent
from lenscast.core.wording import counted
from lenscast.datasets import proposals
from lenscast.datasets.importing.importer import import_data
from lenscast.project import Project, ProjectOrPath
from lenscast.runtime.frame_sources import Frame, SourceEnded, VideoFile
from lenscast.serve.line.kept_images import encoded, kept_images
from lenscast.serve.line.sources import open_source
from lenscast.serve.line.triggers import POLL_S, make_trigger

FOLDER = "captured"  # in a project


class Collected(NamedTuple):
    added: int
    proposed: int  # of those, the images that have proposals

    @property
    def text(self) -> str:
        if not self.added:
            return "The project has all of the kept images already."
        return f"Added {counted(self.added, 'image')}, {self.proposed:,} of them with the model's answer as a proposal."


def collect(records: str | PathLike[str], project: ProjectOrPath, progress: Progress = silent) -> Collected:
    """Add the images that `watch` has kept to a project, without labels, and with the model's answers as proposals.

    They are copied, since the station removes its oldest. An image that was added before is not added again.
    """
    project, records = Project.of(project), user_path(records)
    folder = project.folder / FOLDER / safe_name(records.name)
    answers: dict[str, dict[str, Any]] = {}
    with explain_io_errors():
        for path, values in kept_images(records):
            if values["cause"] != "unreadable image":
                progress("Copying the kept images", len(answers), 0)
                with suppress(FileNotFoundError):
                    answers[str(_copied(path, folder))] = values
    if not answers:
        raise LenscastError(f"{records} has no kept images. Name the folder that 'lenscast watch' got as --out.")
    before = set(project.index.ids())
    import_data(folder, project.folder, format="images", progress=progress).index.close()
    project.reload()
    added = [record for record in project.index.get(set(project.index.ids()) - before) if record.path in answers]
    by_model: dict[str, dict[int, dict]] = {}
    for record in added:
        if (values := answers[record.path])["answer"]:
            by_model.setdefault(values["model"], {})[record.id] = values["answer"]
    proposed = 0
    for model, each in by_model.items():
        with suppress(LenscastError):  # its answers are of another kind than the project's labels
            proposed += proposals.add(project, each, f"line {model[:8]}")
    return Collected(len(added), proposed)


def _copied(image: Path, folder: Path) -> Path:
    if not (copy := folder / image.name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with storage.atomic_file(copy) as draft:
            shutil.copyfile(image, draft)
    return copy


class Capture:
    """Saves a source's images in a new folder of the project: those that a trigger chooses, and any asked for."""

    def __init__(self, project: Path, source: str, trigger: str | float | None) -> None:
        self.folder = storage.unused_path(project / FOLDER / f"{datetime.now():%Y-%m-%d-%H%M%S}")
        self.saved = 0
        self.latest: Frame | None = None
        self._source, self._trigger, self._asked = source, trigger, threading.Event()

    def take_one(self) -> None:
        self._asked.set()

    def run(self, progress: Progress) -> None:
        """End with the video, or when `progress` raises `Cancelled`. Without a trigger, a video plays at its speed."""
        with explain_io_errors(), open_source(self._source, out=self.folder) as source, suppress(SourceEnded):
            trigger = make_trigger(self._trigger, source, None, 0) if self._trigger else None
            started = time.perf_counter()
            while True:
                progress("Waiting for the source" * (not source.connected), self.saved, 0)
                if (frame := source.take(POLL_S)) and frame.pixels is not None:
                    if isinstance(source, VideoFile) and not trigger:
                        time.sleep(min(max(started + frame.seconds - time.perf_counter(), 0), 1))
                    self.latest = frame
                    if trigger and trigger.wants(frame):
                        self._asked.set()
                if self._asked.is_set() and self.latest and source.connected:
                    self._asked.clear()
                    self._save(self.latest)

    def _save(self, frame: Frame) -> None:
        data, suffix = encoded(frame)
        self.folder.mkdir(parents=True, exist_ok=True)
        storage.write_bytes(self.folder / f"{self.folder.name}-{self.saved + 1:05}{suffix}", data)
        self.saved += 1
