"""A run's folder: its settings, provenance, events, checkpoints, validation preview and best model."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from lenscast.config import Config, resolve
from lenscast.core import storage
from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.processes import module_command
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast.project import Project
from lenscast.runs.events import Status
from lenscast.runs.folders import output_dirs
from lenscast.runs.plan import Plan
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.multi_label import with_label_sets
from lenscast.runtime.reading import RECOGNIZER
from lenscast.runtime.signature import Signature

FORMAT_VERSION = 2
FILE = "run.json"
_NOTES_FILE = "notes.json"
_PREVIEW_FILE, _PREVIEW_IMAGES = "glimpse.json", 8


def is_held(path: Path) -> bool:
    """Return whether a live process holds the lock. The system releases a lock however its process ends."""
    try:
        with FileLock(path, timeout=0.02, poll_interval=0.005):  # another check may hold it briefly
            return False
    except Timeout:
        return True
    except OSError:  # a read-only copy
        return False


class RunRecord(BaseModel):
    """The contents of `run.json`."""

    format_version: int = FORMAT_VERSION
    created: str  # ISO 8601
    project: str = Field(pattern=r"^[^\x00]+$")  # relative to the run where possible, so that both can move together
    task: str
    classes: list[str]  # the project's, when the run was made
    settings: dict[str, Any]  # the project's, when the run was made
    overrides: dict[str, Any]  # given for this run alone
    script: str | None = None  # where the Python file that --config named lay
    config: dict[str, Any] | None = None  # every setting as training saw it, config.py included
    given_keys: list[str] = []  # those of them that the user set
    live_keys: list[str] = []  # the settings that were Python objects
    plan: Plan | None = None
    signature: Signature | None = None
    trained_thresholds: dict[str, float] | None = None  # the signature's, from before the user chose one
    data_digest: str = ""  # of the samples, labels and splits
    val_left_out: int = 0  # validation samples that the model had learnt from
    val_trained_on: bool | None = None  # no others were left, so `metrics` are of those; None if not recorded
    git: dict[str, Any] | None = None  # commit and dirty
    status: Status | Literal["new", "running"] = "new"
    message: str = ""
    seconds: float = 0
    images_per_s: float = 0
    metrics: dict[str, float] = {}  # of the best model, on validation data
    findings: dict[str, Any] = {}  # extra results, such as the gain from distillation

    @field_validator("created")
    @classmethod
    def _is_a_time(cls, text: str) -> str:
        if not datetime.fromisoformat(text).tzinfo:
            raise ValueError("it has no time zone")
        return text

    @model_validator(mode="after")
    def _follows_its_signature(self) -> "RunRecord":
        """In release 0.1.0, a multi-label run was one of `classify`, with classes such as 'a+b'."""
        if self.signature and self.signature.task != self.task:
            self.task, self.classes = self.signature.task, self.signature.classes
        return self


class RunNotes(BaseModel):
    """What the user calls a run. It has a file of its own, since training rewrites `run.json` at any time."""

    title: str = ""
    note: str = ""


class Run:
    """A training run. Its properties read the folder each time, so they are current in every process."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if not self.exists(self.folder):
            raise LenscastError(f"{self.folder} is not a run: it has no {FILE}.")
        self.live: dict[str, Any] = {}  # settings that are Python objects, when this process was handed some
        self.scripts: list[dict[str, Any]] | None = None  # what its Python files set, if this process has just run them
        record = self.record
        self.name, self.task, self.classes = self.folder.name, record.task, record.classes
        self.events_path = self.folder / "events.jsonl"
        self.model_path = self.folder / "model.safetensors"
        self.evaluation_path = self.folder / "evaluation.json"
        self.checkpoints = self.folder / "checkpoints"
        self._stop_path = self.folder / "stop"

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / FILE).is_file()

    @classmethod
    def all(cls, project: Project | str | PathLike[str]) -> list["Run"]:
        """Return the project's readable runs, oldest first."""
        runs = []
        for folder in _folders(Project.of(project)):
            with suppress(LenscastError):
                runs.append(cls(folder))
        return sorted(runs, key=lambda run: run.record.created)

    @classmethod
    def find(cls, project: Project, name: str | None = None) -> "Run":
        """Find a run by its name, number or folder. Without a name, return the newest."""
        runs = {run.name: run.folder for run in cls.all(project)}
        # One that is damaged, or from a later release, is refused with its own reason.
        unreadable = {folder.name: folder for folder in _folders(project) if folder.name not in runs}
        for known, folder in reversed((unreadable | runs).items()):
            if not name or name == known or (name.isdecimal() and known.startswith(f"{name.lstrip('0'):0>3}-")):
                return cls(folder)
        if not name:
            raise LenscastError(f"{project.name} has no run yet.")
        if cls.exists(Path(name)):
            return cls(name)
        hint = suggestion(name, runs) or (f" It has: {', '.join(runs)}." if runs else " It has not been trained yet.")
        raise LenscastError(f"{project.name} has no run named '{name}'.{hint}")

    @property
    def record(self) -> RunRecord:
        remedy = "Restore it from a copy, or delete the run's folder."
        return storage.read_json(self.folder / FILE, FORMAT_VERSION, RunRecord.model_validate, remedy)

    def update(self, **changes: Any) -> None:
        if "plan" in changes:  # an earlier release may have queued it
            changes["format_version"] = FORMAT_VERSION
        storage.write_text(self.folder / FILE, self.record.model_copy(update=changes).model_dump_json(indent=2))

    @property
    def notes(self) -> RunNotes:
        with suppress(OSError, ValidationError):
            return RunNotes.model_validate_json((self.folder / _NOTES_FILE).read_bytes())
        return RunNotes()

    def describe(self, title: str, note: str = "") -> None:
        """Give the run a title and a note. Its name stays, since exports and pipelines refer to it."""
        notes = RunNotes(title=" ".join(title.split()), note=note.strip())
        storage.write_text(self.folder / _NOTES_FILE, notes.model_dump_json(indent=2))

    @property
    def project_folder(self) -> Path:
        return Path(os.path.normpath(self.folder / self.record.project))

    @property
    def project(self) -> Project:
        if not Project.exists(self.project_folder):
            raise LenscastError(f"The project of {self.folder} is no longer at {self.project_folder}.")
        return Project(self.project_folder)

    @property
    def config(self) -> Config:
        record = self.record
        return resolve(record.config) if record.config else resolve(record.settings, record.overrides)

    @property
    def metrics(self) -> dict[str, float]:
        return self.record.metrics

    @property
    def status(self) -> str:
        """One of new, running, finished, stopped, failed, and interrupted (its process died without reporting)."""
        if is_held(self.folder / "lock"):
            return "running"
        status = self.record.status
        return "interrupted" if status == "running" else status

    @property
    def has_model(self) -> bool:
        return self.model_path.is_file()

    @property
    def resumable(self) -> bool:
        return self.status in ("stopped", "failed", "interrupted")

    @property
    def recognizer(self) -> "Run | None":
        """The run that reads the lines that this one finds. It may still be training."""
        found = next((self.folder / RECOGNIZER).glob(f"runs/[!.]*/{FILE}"), None)
        return Run(found.parent) if found else None

    def save_evaluation(self, evaluation: Evaluation) -> None:
        """Store the kept model's results on the validation samples, and the preview of them."""
        storage.write_text(self.evaluation_path, evaluation.model_dump_json(exclude_defaults=True))
        write_val_preview(self, evaluation)

    def evaluation(self) -> Evaluation | None:
        """Return the best model's evaluation on the validation samples."""
        return self.read_evaluation(self.evaluation_path) if self.evaluation_path.is_file() else None

    def read_evaluation(self, path: Path) -> Evaluation:
        try:
            evaluation = Evaluation.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise LenscastError(f"{path} is damaged. Restore it from a copy, or delete it.") from error
        return with_label_sets(evaluation) if TASKS[self.task].answer == AnswerKind.LABELS else evaluation

    def request_stop(self) -> None:
        """Ask training to save a checkpoint and end after its current step."""
        self._stop_path.touch()

    @property
    def stop_requested(self) -> bool:
        return self._stop_path.exists()

    def withdraw_stop(self) -> None:
        self._stop_path.unlink(missing_ok=True)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Lock the run while it trains. The system releases the lock however the process ends."""
        lock = FileLock(self.folder / "lock")
        try:
            lock.acquire(timeout=2)  # a status check may hold it briefly
        except Timeout:
            raise LenscastError(f"{self.name} is already being trained by another process.") from None
        try:
            # A kill leaves our partial files, and the temporary ones that safetensors writes beside them.
            for pattern in (".*.safetensors.*.part", ".tmp??????", f"{self.checkpoints.name}/.tmp??????"):
                for staged in self.folder.glob(pattern):
                    staged.unlink()
            yield
        finally:
            lock.release()

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"


def _folders(project: Project) -> list[Path]:
    return [path.parent for place in output_dirs(project) for path in place.glob(f"[!.]*/{FILE}")]


def training_command(run: Run) -> list[str]:
    """Return the command that trains or resumes the run, and withdraw any earlier stop request."""
    run.withdraw_stop()
    return module_command("lenscast.training", run.folder)


def data_digest(*splits: Iterable[Record]) -> str:
    """Hash the samples' names, labels and splits. The folder that they are in does not count."""
    digest = hashlib.sha256()
    for records in splits:
        for record in records:
            digest.update(ascii((PurePath(record.path).name, record.part, record.label, record.annotation())).encode())
        digest.update(b"|")
    return digest.hexdigest()[:16]


def git_state(folder: Path) -> dict[str, Any] | None:
    """Return the commit of the repository that holds the folder, and whether a tracked file is modified."""

    def git(*arguments: str) -> str:
        command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
        return subprocess.run(
            command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace", check=True, timeout=10
        ).stdout.strip()

    try:
        return {"commit": git("rev-parse", "HEAD"), "dirty": bool(git("status", "--porcelain", "--untracked-files=no"))}
    except (OSError, subprocess.SubprocessError):  # no git, or no repository
        return None


def write_val_preview(run: Run, evaluation: Evaluation) -> None:
    """Store the outcomes of the same few images each time, spread evenly over the validation set."""
    outcomes = evaluation.outcomes[:: max(1, len(evaluation.outcomes) // _PREVIEW_IMAGES)][:_PREVIEW_IMAGES]
    preview = evaluation.model_copy(update={"outcomes": outcomes})
    storage.write_text(run.folder / _PREVIEW_FILE, preview.model_dump_json(exclude_defaults=True))


def read_val_preview(run: Run) -> Evaluation | None:
    with suppress(OSError, ValueError):
        return Evaluation.model_validate_json((run.folder / _PREVIEW_FILE).read_bytes())
    return None
