"""Makes a project from folders, zips and files, or brings one up to date with them."""

import hashlib
import itertools
import json
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path

from pydantic import BaseModel

from lenscast import home
from lenscast.datasets import archives
from lenscast.datasets.checking import check
from lenscast.datasets.formats import FORMATS
from lenscast.datasets.formats.names import split_of
from lenscast.datasets.formats.reading import TASKS, ChoiceNeeded, Choices, Notes, Reading
from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.recognition import recognise
from lenscast.datasets.records import Record, Skipped
from lenscast.datasets.storing import store
from lenscast.errors import Cancelled, LenscastError, explain, suggestion
from lenscast.progress import Progress, silent
from lenscast.project import Project

__all__ = ["ChoiceNeeded", "ImportSummary", "check", "import_data", "project_for", "scan", "summary"]

PathName = str | PathLike[str]


class ImportSummary(BaseModel):
    project: str
    task: str
    format: str  # several are joined by '+'
    classes: list[str]
    samples: int
    objects: int
    splits: dict[str, int]
    skipped: list[Skipped]
    warnings: list[str]


@dataclass(slots=True)
class _Source:
    origin: Path
    tree: Tree
    choices: Choices
    reading: Reading
    notes: Notes
    records: Iterator[Record]


def import_data(
    sources: PathName | Sequence[PathName],
    project: PathName,
    *,
    task: str | None = None,
    format: str | None = None,
    target: str | None = None,
    masks: str | None = None,
    progress: Progress = silent,
) -> Project:
    """Import into a new project or an existing one, whose edits stay. The sources are never changed."""
    folder = Path(project).expanduser().resolve()
    with _plain_errors(), _undone_on_failure(folder):
        made = scan(sources, folder, task=task, format=format, target=target, masks=masks, progress=progress)
        check(made, progress)
        if not made.index.db.execute("SELECT 1 FROM samples").fetchone():
            skipped = made.index.skipped()
            made.index.close()
            raise _nothing_usable("The data", skipped)
    return made


def scan(
    sources: PathName | Sequence[PathName],
    project: PathName,
    *,
    task: str | None = None,
    format: str | None = None,
    target: str | None = None,
    masks: str | None = None,
    progress: Progress = silent,
) -> Project:
    """The first half of `import_data`: the samples are listed and can be browsed, but `check` has yet to see them."""
    folder = Path(project).expanduser().resolve()
    given = [sources] if isinstance(sources, str | PathLike) else sources
    origins = list(dict.fromkeys(Path(source).expanduser().resolve() for source in given))
    choices = Choices(task, format, target, masks)
    _check_request(origins, choices)
    with _plain_errors(), _undone_on_failure(folder), ExitStack() as stack:
        made = Project(folder) if Project.exists(folder) else None
        opened: list[_Source] = []
        for origin in origins:
            known = made.task if made else opened[0].reading.task if opened else None
            chosen = _with_earlier_choices(made, origin, choices)
            opened.append(stack.enter_context(_open(origin, folder, chosen, known, progress)))
        made = made or Project.create(folder, opened[0].reading.task)
        stack.callback(made.index.close)
        for source in opened:
            number = _register(made, source)
            if len(opened) > 1 or len(made.index.roots()) > 1:
                source.records = _in_named_split(source)
            store(made, number, source.tree, source.records, source.notes, progress)
    return made


def summary(project: Project) -> ImportSummary:
    project.reload()
    index = project.index
    formats = dict.fromkeys(row[0] for row in index.db.execute("SELECT format FROM sources ORDER BY id"))
    objects = "SELECT total(json_array_length(annotation, '$.shapes')) FROM samples WHERE NOT excluded"
    return ImportSummary(
        project=str(project.folder),
        task=project.task,
        format="+".join(formats),
        classes=project.classes,
        samples=index.count(),
        objects=int(index.db.execute(objects).fetchone()[0]),
        splits=index.split_counts(),
        skipped=index.skipped(),
        warnings=project.warnings,
    )


def project_for(source: PathName) -> Path:
    """The folder for the project of a dropped source: the one that it got before, or else a new one."""
    origin = Path(source).expanduser().resolve()
    name = (origin.name if origin.is_dir() else origin.stem)[:100] or "data"
    for folder in sorted(home.projects_folder().glob("*.lenscast")):
        with suppress(LenscastError, sqlite3.Error):
            index = Project(folder).index
            first = index.db.execute("SELECT origin FROM sources ORDER BY id").fetchone()
            index.close()
            if first == (str(origin),):
                return folder
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := home.projects_folder() / f"{name}.lenscast").exists())


def _check_request(origins: list[Path], choices: Choices) -> None:
    if not origins:
        raise LenscastError("Name a folder, a zip or a file to import.")
    if choices.task and choices.task not in TASKS:
        hint = suggestion(choices.task, TASKS) or f" Choose from: {', '.join(TASKS)}."
        raise LenscastError(f"There is no task named '{choices.task}'.{hint}")
    if choices.format:
        FORMATS.check(choices.format)
    for origin in origins:
        if not origin.exists():
            raise LenscastError(f"{origin} does not exist.")


def _with_earlier_choices(project: Project | None, origin: Path, choices: Choices) -> Choices:
    query = "SELECT choices FROM sources WHERE origin = ?"
    row = project.index.db.execute(query, (str(origin),)).fetchone() if project else None
    earlier = json.loads(row[0]) if row else {}
    return Choices(**earlier | {name: value for name, value in asdict(choices).items() if value})


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if message := explain(error):
            raise LenscastError(message) from error
        raise


@contextmanager
def _undone_on_failure(folder: Path) -> Iterator[None]:
    """A first import that fails leaves nothing. One that is cancelled keeps its project, to go on with later."""
    if Project.exists(folder):
        yield
        return
    if folder.is_file():
        raise LenscastError(f"{folder} is a file. A project needs a folder.")
    own = ("project.toml", "index.sqlite", "index.sqlite-wal", "index.sqlite-shm", "media")
    new = [folder / name for name in own if not (folder / name).exists()]
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        yield
    except BaseException as error:
        if not (isinstance(error, Cancelled | KeyboardInterrupt) and Project.exists(folder)):
            with suppress(OSError):
                for path in new:
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
                for path in new_folders:
                    path.rmdir()
        raise


@contextmanager
def _open(origin: Path, folder: Path, choices: Choices, task: str | None, progress: Progress) -> Iterator[_Source]:
    """Recognise a source and read its first record, which shows that it is usable."""
    media = folder / "media" / f"{origin.stem[:60]}-{hashlib.sha256(bytes(origin)).hexdigest()[:8]}"
    notes = Notes(media)
    if origin.is_file() and origin.suffix.lower() == ".zip":
        shutil.rmtree(media, ignore_errors=True)
        media.mkdir(parents=True)
        notes.skipped += archives.unpack(origin, media, progress)
        tree = Tree(media, None, progress)
    else:
        tree = Tree(origin, None, progress) if origin.is_dir() else Tree(origin.parent, origin.name, progress)
    reading, notes.warnings = recognise(origin, tree, choices, task)
    notes.skipped += tree.unreadable
    records = iter(reading.read(notes))
    if (first := next(records, None)) is None:
        raise _nothing_usable(str(origin), notes.skipped)
    yield _Source(origin, tree, choices, reading, notes, itertools.chain([first], records))


def _nothing_usable(name: str, skipped: list[Skipped]) -> LenscastError:
    cause = f" Left out: {len(skipped):,}, such as {skipped[0].path}: {skipped[0].reason}." if skipped else ""
    return LenscastError(f"{name} holds no sample that can be used.{cause}")


def _register(project: Project, source: _Source) -> int:
    root = source.tree.root
    stored = root.relative_to(project.folder).as_posix() if root.is_relative_to(project.folder) else str(root)
    with project.index.transaction() as db:
        return db.execute(
            """INSERT INTO sources (root, origin, format, choices) VALUES (?1, ?2, ?3, ?4) ON CONFLICT (origin)
               DO UPDATE SET root = ?1, format = ?3, choices = ?4, checked = 0 RETURNING id""",
            (stored, str(source.origin), source.reading.format, json.dumps(asdict(source.choices))),
        ).fetchall()[0][0]


def _in_named_split(source: _Source) -> Iterator[Record]:
    """Among several sources, one called `train` or `val.zip` is that split."""
    split = split_of(source.origin.name)
    return (replace(record, split=split) if split and not record.split else record for record in source.records)
