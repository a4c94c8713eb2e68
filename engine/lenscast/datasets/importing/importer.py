"""Makes a project from folders, zips and files, or brings one up to date with them."""

import itertools
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from lenscast.core import archives, home, storage
from lenscast.core.errors import Cancelled, LenscastError, Skipped, explain_io_errors
from lenscast.core.progress import Progress, silent
from lenscast.datasets.formats.folders import folder_labels
from lenscast.datasets.importing.detect_format import PATH_FORMATS, FormatDetection
from lenscast.datasets.importing.history import project_state, recorded, source_state
from lenscast.datasets.importing.label_kinds import adopt_task, edits_suit
from lenscast.datasets.importing.relocation import current_origins, follow_moves
from lenscast.datasets.importing.sources import (
    OpenSource,
    PathName,
    no_samples_error,
    open_source,
    probe_source,
    resolve_origins,
)
from lenscast.datasets.importing.store import store_source
from lenscast.datasets.importing.verification import replace_changed_files, verify_samples
from lenscast.datasets.parsing.folder_names import IMAGE_FOLDERS, is_unsorted, split_of
from lenscast.datasets.parsing.reading import ChoiceNeeded, ReadOptions, class_key
from lenscast.datasets.rendered import adopt_settings, settings_files
from lenscast.labels.class_names import says_good, split_joined
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, LabelKind
from lenscast.project import Project

_LOCK = ".import.lock"
_WHOLE_IMAGE = LabelKind.CLASS, LabelKind.LABELS
_NUMBER = re.compile(r"\d+")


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
    ask: bool = False,
    progress: Progress = silent,
) -> Project:
    """Import into a new project or an existing one, whose edits stay. The sources are never changed.

    With `ask`, data for a new project that suits several tasks raises `ChoiceNeeded`, and does not get the likeliest.
    """
    folder = Path(project).expanduser().resolve()
    choices = ReadOptions(task, format, target, masks)
    given = [sources] if isinstance(sources, str | PathLike) else sources
    if given and Project.exists(folder):
        with explain_io_errors():
            given = current_origins(existing := Project(folder), given, skip_unpacked=choices == ReadOptions())
            existing.index.close()
        if not given:
            return existing
    origins = resolve_origins(given, choices)
    with explain_io_errors(), import_lock(folder):
        return _import_sources(origins, folder, choices, ask, progress)


def candidate_formats(source: PathName, progress: Progress = silent) -> list[tuple[str, str]]:
    """The formats and tasks that a source can be imported as, the likeliest first."""
    (origin,) = resolve_origins(source, ReadOptions())
    with explain_io_errors(), storage.Scratch() as media:
        readings = probe_source(origin, media.resolve(), ReadOptions(), (), progress).readings
    return list(dict.fromkeys((reading.format, reading.task) for reading in readings))


def import_summary(project: Project) -> ImportSummary:
    project.reload()
    index = project.index
    return ImportSummary(
        project=str(project.folder),
        task=project.task,
        format="+".join(dict.fromkeys(source.format for source in index.sources.all())),
        classes=project.classes,
        samples=index.count(),
        objects=index.statistics.object_count(),
        splits=index.split_counts(),
        skipped=index.skipped(),
        warnings=project.warnings,
    )


def project_for(source: PathName) -> Path:
    """The folder for the project of a dropped source: the one that it got before, or else a new one."""
    origin = Path(source).expanduser().resolve()
    name = _source_name(origin)[:100] or "data"
    for folder in sorted(home.projects_folder().glob("*.lenscast")):
        with suppress(LenscastError), explain_io_errors(), closing(Project(folder).index) as index:
            if [source.origin for source in index.sources.all()][:1] == [origin]:
                return folder
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := home.projects_folder() / f"{name}.lenscast").exists())


def _import_sources(origins: list[Path], folder: Path, choices: ReadOptions, ask: bool, progress: Progress) -> Project:
    project = Project(folder) if Project.exists(folder) else None
    others = [origin for origin in origins if origin.is_dir()]
    if project:
        follow_moves(project, origins)
        origins = list(dict.fromkeys([*_first_class_folders(project, origins), *origins]))
        others += map(Path, project.index.sources.roots().values())
    found = []
    for origin in sorted(origins, key=lambda origin: not archives.is_archive(origin)):
        found.append(
            probe_source(origin, folder / "media", _merged_choices(project, origin, choices), others, progress)
        )
        if found[-1].tree.root.is_relative_to(folder):
            others.append(found[-1].tree.root)
    found.sort(key=lambda each: origins.index(each.origin))
    if ask and not project and not choices.task:
        _ask_for_task(found)
    task = _choose_task(project, found, choices.task)
    classes = [*project.classes, *project.index.labels.renames()] if project else []
    opened = [open_source(each, task, folder / "media", classes) for each in found]
    render_settings = [file for source in opened for file in settings_files(source.tree)]
    is_new, project = project is None, project or Project.create(folder, task)
    with closing(project.index):
        with project.transaction():  # all at once, so that an import that is interrupted knows what it has yet to read
            before = project_state(project)
            known = {source.id: source_state(project, source) for source in project.index.sources.all()}
            if project.task != task:
                adopt_task(project, task)
            labels = _folder_classes(project, opened)
            source_ids = [
                project.index.sources.begin_import(
                    source.origin, source.root, source.reading.format, asdict(source.choices)
                )
                for source in opened
            ]
            earlier = {str(number): known.get(number) for number in source_ids}
            entry = project.index.imports.begin({"before": before, "sources": earlier})
        with recorded(project, entry):
            for number, source in zip(source_ids, opened, strict=True):
                if len(project.index.sources.roots()) > 1:
                    source.records = _records_with_defaults(source, labels.get(source.origin))
                replace_changed_files(project, progress, number)
                store_source(project, number, source, progress)
            if is_new:
                adopt_settings(project, render_settings)
            verify_samples(project, progress)
        if not project.index.samples.last_id():
            raise no_samples_error("The data", project.index.skipped())
    return project


def _merged_choices(project: Project | None, origin: Path, choices: ReadOptions) -> ReadOptions:
    """The options of the source's last import, overridden by the given ones."""
    sources = project.index.sources.all() if project else []
    earlier = next((source.choices for source in sources if source.origin == origin), {})
    if choices.task not in (None, earlier.get("task")) or choices.format not in (None, earlier.get("format")):
        earlier |= {"task": None, "format": None}  # either may rule out the other
    return ReadOptions(**earlier | {name: value for name, value in asdict(choices).items() if value})


def _choose_task(project: Project | None, found: list[FormatDetection], chosen: str | None) -> str:
    """The task of the source with the best evidence. A project keeps its own while it has labels for it."""
    strongest = _strongest(found)
    task = chosen or strongest.choices.task
    if project and not task:
        own = [reading for reading in strongest.readings if reading.task == project.task]
        if own and (own[0].format not in PATH_FORMATS or strongest.readings[0].fallback):
            task = project.task
    task = task or strongest.choose(None)[0].task
    if project and task != project.task and not _may_change_task(project, task, found):
        raise LenscastError(
            f"{project.name} has labels for {project.task}, and {strongest.origin} would be read for {task}. "
            "Import it into a new project."
        )
    return task


def _may_change_task(project: Project, task: str, found: list[FormatDetection]) -> bool:
    """Whether the labels that this import does not read again suit the task."""
    sources, origins = project.index.sources, {each.origin for each in found}
    unread = any(sources.gives_labels(source.id) for source in sources.all() if source.origin not in origins)
    return TASKS[task].label == project.spec.label or (not unread and edits_suit(project, task))


def _ask_for_task(found: list[FormatDetection]) -> None:
    strongest = _strongest(found)
    best, _ = strongest.choose(None)
    if best.format == "images":
        names = _class_names(found)
    else:
        images = [*strongest.tree.images, *strongest.tree.videos] if best.format == "folders" else []
        names = [label for label, _ in folder_labels(images).values() if label]
    if names:
        tasks = [best.task, *(task for task in TASKS if TASKS[task].good_only and any(map(says_good, names)))]
        message = "These folders suit more than one task."
    elif best.format == "images":
        tasks, message = (
            strongest.suitable_tasks(),
            "This data has no labels yet. You add any that the task needs next.",
        )
    else:
        tasks = [task for task in strongest.suitable_tasks() if all(each.has_reading(task) for each in found)]
        message = "These labels suit more than one task."
    if len(tasks) > 1:
        raise ChoiceNeeded(message, "task", tasks)


def _class_names(found: list[FormatDetection]) -> list[str]:
    """Of the plain folders among the sources, which become classes if there are several."""
    plain = [each for each in found if not each.tree.only and not each.choices.format]
    names = [_source_name(each.origin) for each in plain if _may_be_class(each.origin)]
    return names if len(names) > 1 else []


def _strongest(found: list[FormatDetection]) -> FormatDetection:
    return max(found, key=lambda each: each.readings[0].weight if each.readings else 2)


@contextmanager
def import_lock(folder: Path) -> Iterator[None]:
    """Hold the project's import lock, so that only one import runs at a time."""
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
        with lock, _cleanup_on_failure(folder):
            yield
    finally:
        if not Project.exists(folder):
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                for path in new_folders:
                    path.rmdir()


@contextmanager
def _cleanup_on_failure(folder: Path) -> Iterator[None]:
    """A first import that fails leaves nothing. One that is cancelled keeps its project, so that it can be resumed."""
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


def _records_with_defaults(source: OpenSource, label: str | None) -> Iterator[Record]:
    """A source called `train` or `val.zip` is that split."""
    split = split_of(_source_name(source.origin))
    records = (replace(record, split=record.split or split) for record in source.records)
    if label and TASKS[source.reading.task].label == LabelKind.LABELS:
        return (replace(record, labels=sorted(split_joined(label))) for record in records)
    return (replace(record, label=record.label or label) for record in records)


def _folder_classes(project: Project, opened: list[OpenSource]) -> dict[Path, str]:
    """Plain folders of images are classes if they come together, have a class's name, or lie beside a class's."""
    known = {source.origin: source.classes for source in project.index.sources.all()}
    names = {*project.classes, *project.index.labels.renames()}
    within = [*known, *(origin.parent for origin, classes in known.items() if classes)]
    new = [source.origin for source in opened if source.origin not in known]
    together = {*new} if len(new) > 1 else set()
    together.update(*({earlier, *new} for earlier in _first_class_folders(project, new)))

    def is_class(source: OpenSource) -> bool:
        origin, name = source.origin, _source_name(source.origin)
        plain = source.reading.format == "images" and TASKS[source.reading.task].label in _WHOLE_IMAGE
        if not plain or source.tree.only or source.choices.format or not _may_be_class(origin):
            return False
        if origin in together or name in names or names.issuperset(split_joined(name)) or known.get(origin):
            return True
        beside = (path for path in origin.parent.iterdir() if path.name in names and path.is_dir())
        return any(map(origin.parent.is_relative_to, within)) and any(beside)

    found = {source.origin: _source_name(source.origin) for source in opened if is_class(source)}
    spellings = {class_key(name): name for name in sorted(names)}
    return {
        origin: name if name in names else spellings.setdefault(class_key(name), name) for origin, name in found.items()
    }


def _first_class_folders(project: Project, origins: list[Path]) -> list[Path]:
    """A folder that was imported alone and never labelled proves to be a class when its neighbour is added."""
    sources = project.index.sources.all()
    formats = [(source.format, source.choices.get("format")) for source in sources]
    if project.spec.label != LabelKind.CLASS or project.classes or formats != [("images", None)]:
        return []
    first = sources[0].origin
    beside = [origin for origin in origins if origin.parent == first.parent and origin != first and origin.is_dir()]
    if any(
        _NUMBER.sub("", _source_name(origin)) == _NUMBER.sub("", first.name) != "" for origin in beside
    ):  # day1, day2
        return []
    return [first] if first.is_dir() and _may_be_class(first) and any(map(_may_be_class, beside)) else []


def _may_be_class(origin: Path) -> bool:
    name = _source_name(origin)
    return not (split_of(name) or name.lower() in IMAGE_FOLDERS or is_unsorted(name))


def _source_name(origin: Path) -> str:
    return origin.name if origin.is_dir() else archives.stem(origin)
