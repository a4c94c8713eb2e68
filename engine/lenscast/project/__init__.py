"""A project on disk: `project.toml`, the index, and the folders for its cache, runs and exports."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError

from lenscast.config import Config, Settings, merge, read_toml, resolve
from lenscast.core import storage
from lenscast.core.errors import LenscastError, suggestion
from lenscast.labels.class_names import BINARY_LOSS_ADVICE
from lenscast.labels.task_spec import TASKS, LabelKind, TaskSpec, first_task_with
from lenscast.project.index import Index
from lenscast.project.index.label_sets import split_classes
from lenscast.project.joined_classes import last_trained_on_joined, sets_binary_loss

FORMAT_VERSION = 2  # from 2 on, the index has a version of its own
FILE = "project.toml"


class _ProjectFile(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    format_version: int = FORMAT_VERSION
    task: str = "classify"
    classes: list[str] = []
    details: dict[str, Any] = {}
    warnings: list[str] = []
    config: dict[str, Any] = {}


class Project:
    """Opens the project in a folder. `reload` picks up what another process has changed."""

    task: str
    classes: list[str]  # in the order that models number them
    details: dict[str, Any]  # what else the task needs, such as a table's target column
    warnings: list[str]  # from importing
    settings: dict[str, Any]  # the part of the config that the user has set
    _shown_as: str | None = None  # the task of a read-only project whose copy of the index has been converted

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if not self.exists(self.folder):
            raise LenscastError(f"{self.folder} is not a Lenscast project. Make one with 'lenscast import'.")
        self._read(self.folder / FILE)  # first, since a later release's index is not to be touched
        self.index, self._draft = Index(self.folder / "index.sqlite"), self.folder / f".{FILE}.next"
        if not self.index.path.is_file():
            raise LenscastError(f"{self.folder} has lost its index.sqlite. Restore it, or import into a new project.")
        self._upgrade()
        if self._draft.exists():
            self.reload()

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / FILE).is_file()

    @classmethod
    def of(cls, project: "ProjectOrPath") -> "Project":
        return project if isinstance(project, Project) else cls(project)

    @classmethod
    def create(cls, folder: str | PathLike[str], task: str) -> "Project":
        folder = Path(folder).expanduser().resolve()
        if cls.exists(folder):
            raise LenscastError(f"{folder} already holds a project.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "index.sqlite").unlink(missing_ok=True)  # left by a creation that was cut off
        Index.create(folder / "index.sqlite")
        storage.write_text(folder / FILE, tomlkit.dumps({"format_version": FORMAT_VERSION, "task": task}))
        return cls(folder)

    @property
    def name(self) -> str:
        return self.folder.name.removesuffix(".lenscast")

    @property
    def config(self) -> Config:
        """The project's settings over the defaults. Change them with `configure`."""
        return resolve(self.settings)

    @property
    def spec(self) -> TaskSpec:
        return TASKS[self.task]

    @property
    def background_class(self) -> str | None:
        """The class of a mask's empty pixels, in a project of masks."""
        return self.classes[0] if self.classes and self.spec.label == LabelKind.MASK else None

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    def reload(self) -> None:
        if self._draft.exists() and not self.index.in_transaction and self.index.writable:
            with self.index.transaction():
                self._resolve_draft()
        self._read(self._current_file())

    def configure(self, settings: Settings) -> None:
        """Check and save settings, as in `configure({"core.seed": 1})`; None takes one back to its default."""
        with self.transaction():
            merged = merge(self.settings, settings)
            resolve(merged)
            if sets_binary_loss(merged) and self._is_classifier:
                raise LenscastError(f"The loss 'binary' does not suit this task. {BINARY_LOSS_ADVICE}")
            self.update(config=merged)

    def update(self, **entries: Any) -> None:
        """Replace top-level entries of `project.toml`, keeping the others and their comments."""
        with self.transaction():
            before = self._current_file().read_text(encoding="utf-8-sig")
            document = tomlkit.parse(before)
            document.update(entries)
            if (text := tomlkit.dumps(document)) != before:
                storage.write_text(self._draft, text)
                self.index.facts.set_draft_digest(self._draft_digest())
                self.reload()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """The block sees the project as it is now, and nobody else changes it meanwhile.

        What it writes to the index and to `project.toml` is saved together or not at all: the file is first a draft,
        whose digest is committed with the index. Whoever then finds a draft puts it in place, or drops it.
        """
        if self.index.in_transaction:
            yield
            return
        try:
            with self.index.transaction():
                self._resolve_draft()
                self.reload()
                yield
        finally:
            self.reload()

    def convert_to_label_sets(self, task: str) -> None:
        """Change to a multi-label task, with all labels and their history. The class 'a+b' becomes both a and b."""
        with self.transaction():
            self.index.label_sets.run(self.task, task)
            if "name" in self.settings.get("loss", {}):
                self.update(config=merge(self.settings, {"loss.name": None}))
            self.update(task=task, classes=split_classes(self.classes))

    @property
    def _is_classifier(self) -> bool:
        return self.task == first_task_with(LabelKind.CLASS)

    def _has_joined_classes(self) -> bool:
        """Whether it is a multi-label project of release 0.1.0."""
        return self._is_classifier and (
            sets_binary_loss(self.settings)
            or (last_trained_on_joined(self.folder, self.classes) and not self.index.label_sets.was_run())
        )

    def _upgrade(self) -> None:
        """Migrate the index, and raise the format in the same transaction, so that earlier releases refuse it."""
        with closing(self.index):
            if (due := self.index.needs_migration()) is None:
                return  # the first use of the index reports the damage, and the runs can be read without it
            joined, old, new = self._has_joined_classes(), self.task, first_task_with(LabelKind.LABELS)
            if not self.index.writable:
                if due or joined:
                    self.index.use_migrated_copy(lambda copy: copy.label_sets.run(old, new) if joined else None)
                    self._shown_as = new if joined else None
                    self._read(self.folder / FILE)
            elif due or joined or self._format < FORMAT_VERSION:
                with self.transaction():
                    self.index.migrate()
                    self.update(format_version=FORMAT_VERSION)
                    if self._has_joined_classes():  # unless another process has just been here
                        self.convert_to_label_sets(new)

    def _resolve_draft(self) -> None:
        if self._draft.exists():
            self._read(self.folder / FILE)  # raises for a later release's project, whose draft must stay
            committed = self.index.facts.draft_digest() == self._draft_digest()
            storage.retry_if_locked(self._draft.replace, self.folder / FILE) if committed else self._draft.unlink()

    def _draft_digest(self) -> str:
        return hashlib.sha256(self._draft.read_bytes()).hexdigest()

    def _current_file(self) -> Path:
        return self._draft if self.index.in_transaction and self._draft.exists() else self.folder / FILE

    def _read(self, path: Path) -> None:
        found = read_toml(path)
        storage.check_version(found.get("format_version"), FORMAT_VERSION, path)
        stored = _validated(found, path)
        self.task, self.classes, self.details = stored.task, stored.classes, stored.details
        self.warnings, self.settings, self._format = stored.warnings, stored.config, stored.format_version
        if self._shown_as:
            self.task, self.classes = self._shown_as, split_classes(self.classes)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"


ProjectOrPath = Project | str | PathLike[str]


def settings_in(path: Path) -> dict[str, Any]:
    """The settings in a TOML file of sections, or in a `project.toml`."""
    found = read_toml(path)
    return _validated(found, path).config if "format_version" in found or "config" in found else found


def _validated(found: dict[str, Any], path: Path) -> _ProjectFile:
    storage.check_version(found.get("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    if stray := next((name for name in Config.model_fields if name in found), None):
        raise LenscastError(f"{path} has settings under [{stray}]. Put them under [config.{stray}].")
    known = [*_ProjectFile.model_fields, *(f"config.{name}" for name in Config.model_fields)]
    for name in sorted(found.keys() - _ProjectFile.model_fields.keys()):
        if (hint := suggestion(name, known)) or not isinstance(found[name], str):  # a text may be the user's own note
            raise LenscastError(f"{path} has an unknown entry '{name}'.{hint or ' Settings go under [config].'}")
    if (task := str(found.get("task", "classify"))) not in TASKS:
        hint = suggestion(task, TASKS) or f" Choose from: {', '.join(TASKS)}."
        raise LenscastError(f"{path} names the unknown task '{task}'.{hint}")
    try:
        return _ProjectFile.model_validate(found)
    except ValidationError as error:
        fault = error.errors()[0]
        raise LenscastError(f"In {path}, '{fault['loc'][0]}' is wrong: {fault['msg'].lower()}.") from None
