"""Makes a project from folders, zips and files, or brings one up to date with them."""

import itertools
import json
import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from lenscast.core import archives, home, storage
from lenscast.core.errors import Cancelled, LenscastError, Skipped, plain_errors
from lenscast.core.filenames import IMAGE_FOLDERS, split_of
from lenscast.core.progress import Progress, silent
from lenscast.datasets.importing.check import check, renew_changed
from lenscast.datasets.importing.detect_format import Recognition
from lenscast.datasets.importing.relocation import follow_moves, missing_sources, places_of, require_sources
from lenscast.datasets.importing.sources import PathName, Source, begin, checked_origins, nothing_usable, survey
from lenscast.datasets.importing.store import store
from lenscast.datasets.parsing.reading import Choices
from lenscast.datasets.renames import renames_in
from lenscast.datasets.rendered import keep_settings, settings_files
from lenscast.labels.records import Record
from lenscast.project import Project

_LOCK = ".import.lock"
_NUMBER = re.compile(r"\d+")
_UNSORTED = re.compile(r"(?i)(unlabell?ed|unsorted|to.?label|inbox|incoming)([-_ \d].*)?")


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
    choices = Choices(task, format, target, masks)
    origins = checked_origins(sources, choices)
    with plain_errors(), _importing(folder):
        made = _scan(origins, folder, choices, progress)
        check(made, progress)
        if not made.index.db.execute("SELECT 1 FROM samples").fetchone():
            skipped = made.index.skipped()
            made.index.close()
            raise nothing_usable("The data", skipped)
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
    choices = Choices(task, format, target, masks)
    origins = checked_origins(sources, choices)
    with plain_errors(), _importing(folder):
        return _scan(origins, folder, choices, progress)


def reimport(project: Project, *, masks: str | None = None, progress: Progress = silent) -> Project:
    """Import all of a project's sources again. `masks` changes how its masks are read."""
    follow_moves(project, [])
    if not all(root.is_dir() and any(root.iterdir()) for root in missing_sources(project)):  # or all were renamed
        require_sources(project)
    origins = [Path(row[0]) for row in project.index.db.execute("SELECT origin FROM sources ORDER BY id")]
    # A zip or an array may be deleted once it is unpacked. Its samples then stay as they are.
    if origins := [origin for origin in origins if masks or origin.exists()]:
        import_data(origins, project.folder, masks=masks, progress=progress)
    project.reload()
    return project


def alternatives(source: PathName, progress: Progress = silent) -> list[tuple[str, str]]:
    """The formats and tasks that a source can be imported as, the likeliest first."""
    (origin,) = checked_origins(source, Choices())
    with plain_errors(), storage.Scratch() as media:
        readings = survey(origin, media.resolve(), Choices(), (), progress).readings
    return list(dict.fromkeys((reading.format, reading.task) for reading in readings))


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
    name = _name(origin)[:100] or "data"
    for folder in sorted(home.projects_folder().glob("*.lenscast")):
        with suppress(LenscastError, sqlite3.Error):
            index = Project(folder).index
            first = index.db.execute("SELECT origin FROM sources ORDER BY id").fetchone()
            index.close()
            if first == (str(origin),):
                return folder
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := home.projects_folder() / f"{name}.lenscast").exists())


def _scan(origins: list[Path], folder: Path, choices: Choices, progress: Progress) -> Project:
    made = Project(folder) if Project.exists(folder) else None
    others = [origin for origin in origins if origin.is_dir()]
    if made:
        follow_moves(made, origins)
        origins = list(dict.fromkeys([*_first_class_folders(made, origins), *origins]))
        others += map(Path, made.index.roots().values())
    found = []
    for origin in sorted(origins, key=lambda origin: not archives.is_archive(origin)):
        found.append(survey(origin, folder / "media", _with_earlier(made, origin, choices), others, progress))
        if found[-1].tree.root.is_relative_to(folder):
            others.append(found[-1].tree.root)
    found.sort(key=lambda each: origins.index(each.origin))
    task = _task(made, found, choices.task)
    opened = [begin(each, task, folder / "media") for each in found]
    recipes = [file for source in opened for file in settings_files(source.tree)]
    is_new, made = made is None, made or Project.create(folder, task)
    with closing(made.index):
        with made.transaction():  # all at once, so that an import that is cut off knows what it has yet to read
            if made.task != task:
                made.update(task=task, classes=[], details={})
            labels = _folder_classes(made, opened)
            numbers = [_register(made, source) for source in opened]
        for number, source in zip(numbers, opened, strict=True):
            if len(made.index.roots()) > 1:
                source.records = _among_several(source, labels.get(source.origin))
            renew_changed(made, progress, number)
            store(made, number, source, progress)
        if is_new:
            keep_settings(made, recipes)
    return made


def _with_earlier(project: Project | None, origin: Path, choices: Choices) -> Choices:
    query = "SELECT choices FROM sources WHERE origin = ?"
    row = project.index.db.execute(query, (str(origin),)).fetchone() if project else None
    earlier = json.loads(row[0]) if row else {}
    if choices.task not in (None, earlier.get("task")) or choices.format not in (None, earlier.get("format")):
        earlier |= {"task": None, "format": None}  # either may rule out the other
    return Choices(**earlier | {name: value for name, value in asdict(choices).items() if value})


def _task(project: Project | None, found: list[Recognition], chosen: str | None) -> str:
    """That of the source with the best evidence. A project keeps its own while it has labels that would not fit."""
    strongest = max(found, key=lambda each: each.readings[0].weight if each.readings else 2)
    task = chosen or strongest.choices.task
    if project and not task:
        own = [reading for reading in strongest.readings if reading.task == project.task]
        if own and (own[0].format not in ("images", "folders") or strongest.readings[0].fallback):
            task = project.task
    task = task or strongest.choose(None)[0].task
    if project and task != project.task:
        again = json.dumps([str(each.origin) for each in found])
        query = """SELECT 1 FROM samples JOIN sources ON sources.id = source WHERE edited
                   OR (coalesce(label, annotation) IS NOT NULL AND origin NOT IN (SELECT value FROM json_each(?)))"""
        if project.index.db.execute(query, (again,)).fetchone():
            raise LenscastError(
                f"{project.name} has labels for {project.task}, and {strongest.origin} would be read for {task}. "
                "Import it into a new project."
            )
    return task


@contextmanager
def _importing(folder: Path) -> Iterator[None]:
    """One import at a time fills a project."""
    if folder.is_file():
        raise LenscastError(f"{folder} is a file. A project needs a folder.")
    if Project.exists(folder):
        Project(folder)  # one that cannot be opened is refused before it gets a lock
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise LenscastError(f"Another import into {folder} is under way. Try again when it has finished.") from None
    try:
        with lock, _undone_on_failure(folder):
            yield
    finally:
        if not Project.exists(folder):
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                for path in new_folders:
                    path.rmdir()


@contextmanager
def _undone_on_failure(folder: Path) -> Iterator[None]:
    """A first import that fails leaves nothing. One that is cancelled keeps its project, to go on with later."""
    own = ("project.toml", "index.sqlite", "index.sqlite-wal", "index.sqlite-shm", "media")
    new = [] if Project.exists(folder) else [folder / name for name in own if not (folder / name).exists()]
    try:
        yield
    except BaseException as error:
        if not (isinstance(error, Cancelled | KeyboardInterrupt) and Project.exists(folder)):
            with suppress(OSError):
                for path in new:
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        raise


def _register(project: Project, source: Source) -> int:
    return project.index.db.execute(
        """INSERT INTO sources (root, beside, origin, format, choices, partial) VALUES (?1, ?2, ?3, ?4, ?5, 1)
           ON CONFLICT (origin) DO UPDATE
           SET root = ?1, beside = ?2, format = ?4, choices = ?5, partial = 1, checked = 0
           RETURNING id""",
        (
            *places_of(project, source.root),
            str(source.origin),
            source.reading.format,
            json.dumps(asdict(source.choices)),
        ),
    ).fetchall()[0][0]


def _among_several(source: Source, label: str | None) -> Iterator[Record]:
    """A source called `train` or `val.zip` is that split."""
    split = split_of(_name(source.origin))
    return (replace(record, split=record.split or split, label=record.label or label) for record in source.records)


def _folder_classes(project: Project, opened: list[Source]) -> dict[Path, str]:
    """Plain folders of images are classes if they come together, have a class's name, or lie beside a class's."""
    db = project.index.db
    known = {Path(origin): json.loads(names) for origin, names in db.execute("SELECT origin, classes FROM sources")}
    names = {*project.classes, *renames_in(db)}
    within = [*known, *(origin.parent for origin, classes in known.items() if classes)]
    new = [source.origin for source in opened if source.origin not in known]
    together = {*new} if len(new) > 1 else set()
    together.update(*({earlier, *new} for earlier in _first_class_folders(project, new)))

    def is_class(source: Source) -> bool:
        origin, name = source.origin, _name(source.origin)
        plain = (source.reading.format, source.reading.task) == ("images", "classify") and not source.tree.only
        if not plain or source.choices.format or not _may_be_class(origin):
            return False
        if origin in together or name in names or known.get(origin):
            return True
        beside = (path for path in origin.parent.iterdir() if path.name in names and path.is_dir())
        return any(map(origin.parent.is_relative_to, within)) and any(beside)

    return {source.origin: _name(source.origin) for source in opened if is_class(source)}


def _first_class_folders(project: Project, origins: list[Path]) -> list[Path]:
    """A folder that was imported alone and never labelled proves to be a class when its neighbour is added."""
    db = project.index.db
    sources = db.execute("SELECT origin, format, json_extract(choices, '$.format') FROM sources").fetchall()
    if project.task != "classify" or project.classes or [row[1:] for row in sources] != [("images", None)]:
        return []
    first = Path(sources[0][0])
    beside = [origin for origin in origins if origin.parent == first.parent and origin != first and origin.is_dir()]
    if any(_NUMBER.sub("", _name(origin)) == _NUMBER.sub("", first.name) != "" for origin in beside):  # day1, day2
        return []
    return [first] if first.is_dir() and _may_be_class(first) and any(map(_may_be_class, beside)) else []


def _may_be_class(origin: Path) -> bool:
    name = _name(origin)
    return not (split_of(name) or name.lower() in IMAGE_FOLDERS or _UNSORTED.fullmatch(name))


def _name(origin: Path) -> str:
    return origin.name if origin.is_dir() else archives.stem(origin)
