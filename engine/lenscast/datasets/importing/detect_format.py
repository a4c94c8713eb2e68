"""Detects a source's format and task."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from lenscast.core.errors import Cancelled, LenscastError
from lenscast.core.file_tree import FileTree, unsupported_kind
from lenscast.core.filenames import folder_of
from lenscast.datasets.formats import FORMATS
from lenscast.datasets.formats.folders import has_classes
from lenscast.datasets.formats.unsupported import unsupported_formats
from lenscast.datasets.parsing.label_sets import as_label_sets
from lenscast.datasets.parsing.objects import mask_objects
from lenscast.datasets.parsing.reading import ChoiceNeeded, FormatCandidate, ReadOptions
from lenscast.labels.task_spec import TASKS, LabelKind, first_task_with
from lenscast.project import Project

PATH_FORMATS = ("folders", "images", "good-bad")  # their labels, if any, come from the paths alone
_VIDEO_FOLDER = re.compile(r"(?i)videos?|clips?|recordings?")
_UNLABELLED = 0.1  # the weight of plain images; a reading with no more, such as a log's, found no labels
_TIE = 0.98  # a reading with this fraction of the best weight is equally likely
_GUESSED_FORMATS = (*PATH_FORMATS, "masks", "table")  # these are detected without a label file
_CONVERTED_FROM = {  # the first that a format has is taken
    LabelKind.BOXES: (LabelKind.INSTANCES,),
    LabelKind.INSTANCES: (LabelKind.MASK,),
    LabelKind.ROTATED_BOXES: (LabelKind.INSTANCES, LabelKind.BOXES),
}


@dataclass(slots=True)
class FormatDetection:
    origin: Path
    tree: FileTree
    choices: ReadOptions
    readings: list[FormatCandidate] = field(default_factory=list)  # the likeliest first
    failures: list[LenscastError] = field(default_factory=list)  # of files that plainly belong to a format

    def choose(self, task: str | None) -> tuple[FormatCandidate, list[str]]:
        """The likeliest reading for a task, and warnings that name the others."""
        candidates = [reading for reading in self.readings if task in (None, reading.task)]
        guessed = not candidates or candidates[0].format in _GUESSED_FORMATS
        in_classes = bool(candidates) and candidates[0].format == "folders" and has_classes(self.tree)
        hint = " To take the images alone, give --format images." if self.tree.images else ""
        hint = " To take the folders as classes, give --format folders." if in_classes else hint
        for failure in self.failures if guessed else ():
            if not in_classes:
                raise failure
            if not isinstance(failure, ChoiceNeeded):  # a sheet with no column of labels only describes the images
                raise LenscastError(f"{failure}{hint}") from failure
        foreign = {} if self.choices.format and candidates else unsupported_formats(self.tree)
        if foreign and guessed:
            name, file = next(iter(foreign.items()))
            raise LenscastError(
                f"{self.tree.absolute(file)} is in a format that Lenscast does not read: {name}. "
                f"Export the labels as COCO, Pascal VOC or YOLO.{hint}"
            )
        if not candidates:
            raise self._no_data_error(task)
        best = candidates[0]
        marked = next((each for each in self.readings if each.format not in _GUESSED_FORMATS), None)
        if marked and best.format == "good-bad" and best.weight < _UNLABELLED:  # every image would count as good
            raise LenscastError(
                f"{self.origin} has {marked.format} labels, so some of its images may show defects. Put the good "
                "images in a folder of their own, or give --format good-bad if all of them are good."
            )
        for other in candidates:
            if other.task != best.task and other.weight >= _TIE * best.weight and not other.fallback:
                message = f"{self.origin} could be data for {best.task} or for {other.task}. Say which, with --task."
                raise ChoiceNeeded(message, "task", [best.task, other.task])
        return best, list(self._warnings(best, foreign))

    def has_reading(self, task: str) -> bool:
        return any(reading.task == task for reading in self.readings)

    def suitable_tasks(self) -> list[str]:
        """The tasks to offer, the likeliest first: those that the labels are for, or every one if there are none."""
        best = self.readings[:1]
        unlabelled = [reading.format for reading in best] == ["images"]
        others = [each for each in self.readings if (each.format == "images" if unlabelled else not each.fallback)]
        return list(dict.fromkeys(reading.task for reading in best + others))

    def _warnings(self, best: FormatCandidate, foreign: dict[str, str]) -> Iterator[str]:
        others = [other for other in self.readings if other is not best and not other.fallback]
        others = [other for other in others if other.task == best.task or not self.choices.task]
        if others and not (self.choices.task and self.choices.format):
            options = ", or ".join(_options(other, best) for other in others)
            yield f"{self.origin.name} was read as {best.format} for {best.task}. It can also be read with {options}."
        marked = next((each for each in self.readings if not each.fallback and each.format not in PATH_FORMATS), None)
        if marked and best.format == "images" and not self.choices.format:
            yield f"{self.origin.name} has labels for {marked.task}, none for {best.task}. Only its images were taken."
        yield from (f"Not read: {failure}" for failure in self.failures)
        yield from (f"Not read: {name}, as in {file}." for name, file in foreign.items())

    def _no_data_error(self, task: str | None) -> LenscastError:
        if self.readings:
            tasks = " or ".join(dict.fromkeys(reading.task for reading in self.readings))
            return LenscastError(f"{self.origin} holds data for {tasks}, and none for {task}.")
        if self.choices.format:
            return LenscastError(f"{self.origin} holds nothing in the format {self.choices.format}.")
        if Project.exists(self.origin):
            return LenscastError(f"{self.origin} is a Lenscast project. Open it, or import the data that it came from.")
        if not self.tree.paths and not self.tree.unreadable:
            return LenscastError(f"{self.origin} is empty. Choose a folder with images, videos or a table in it.")
        causes = itertools.chain(
            (f" {item.path} was left out: {item.reason}." for item in self.tree.unreadable),
            (f" {path} is {what}." for path in self.tree.paths if (what := unsupported_kind(path))),
        )
        return LenscastError(f"{self.origin} holds no images or data that Lenscast can read.{next(causes, '')}")


def detect_format(origin: Path, tree: FileTree, choices: ReadOptions) -> FormatDetection:
    tree.progress("Listing files", len(tree.paths), 0)  # a folder that cannot be listed is no format's failure
    formats = [choices.format] if choices.format else list(FORMATS)
    found = _detect(origin, tree, choices, formats)
    labelled = bool(found.failures) or any(reading.weight > _UNLABELLED for reading in found.readings)
    if tree.videos and (choices.videos or not labelled) and choices.format in (None, *PATH_FORMATS):
        # Beside unlabelled images, or alone, a folder called 'videos' is no class.
        plain = not labelled if tree.images else all(_VIDEO_FOLDER.fullmatch(folder_of(path)) for path in tree.videos)
        by_path = [name for name in formats if name in PATH_FORMATS and not (plain and name == "folders")]
        found.choices = replace(choices, videos=True)
        found.readings = [reading for reading in found.readings if labelled and reading.format not in PATH_FORMATS]
        for reading in _detect(origin, tree.with_videos(), choices, by_path).readings:
            too_likely = plain and reading.weight > _UNLABELLED
            found.readings.append(replace(reading, weight=0.6 * _UNLABELLED) if too_likely else reading)
    found.readings.sort(key=lambda reading: -reading.weight)
    return found


def _detect(origin: Path, tree: FileTree, choices: ReadOptions, formats: list[str]) -> FormatDetection:
    found = FormatDetection(origin, tree, choices)
    for name in formats:
        try:
            found.readings += FORMATS[name].detect(tree, choices)
        except Cancelled:
            raise
        except LenscastError as error:
            if str(error) not in map(str, found.failures):
                found.failures.append(error)
    found.readings += _conversions(found.readings) + as_label_sets(found.readings)
    found.readings += [
        replace(reading, task=task, weight=reading.weight / 2, fallback=True)  # taken only when it is asked for
        for task in TASKS
        for reading in found.readings
        if task != reading.task == first_task_with(TASKS[task].label)
    ]
    return found


def _conversions(readings: list[FormatCandidate]) -> list[FormatCandidate]:
    """Readings for the kinds of object that a format's labels can be turned into. They have to be asked for."""
    added: list[FormatCandidate] = []
    for kind, sources in _CONVERTED_FROM.items():
        task, known = first_task_with(kind), [*readings, *added]
        for format in dict.fromkeys(each.format for each in known if each.format not in PATH_FORMATS):
            own = {
                TASKS[each.task].label: each
                for each in known
                if each.format == format and (each.converted or not each.fallback)
            }
            given = next((own[source] for source in sources if source in own), None)
            if given and not any((each.format, each.task) == (format, task) for each in known):
                read = partial(mask_objects, given.read) if TASKS[given.task].label == LabelKind.MASK else given.read
                weight = min(0.9 * given.weight, _UNLABELLED * (0.6 + 0.4 * given.weight))
                added.append(FormatCandidate(format, task, read, weight, fallback=True, converted=True))
    return added


def _options(other: FormatCandidate, best: FormatCandidate) -> str:
    options = {"--format": (other.format, best.format), "--task": (other.task, best.task)}
    return " ".join(f"{option} {value}" for option, (value, taken) in options.items() if value != taken)
