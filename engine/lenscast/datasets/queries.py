"""Searching, filtering, sorting and counting a project's samples."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from lenscast.core.progress import Progress, silent
from lenscast.core.wording import counted
from lenscast.labels.task_spec import InputKind
from lenscast.project import Project, ProjectOrPath
from lenscast.project.index.database import Ids as Ids

__all__ = ["Query", "select"]


@dataclass(frozen=True, slots=True, eq=False)
class Query:
    text: str = ""  # words to find in paths, classes, texts and cells; or a comparison such as 'width < 64'
    label: str | None = None
    split: str | None = None
    state: str = "in use"
    """Or 'unlabelled', 'empty', 'duplicates', 'edited' or 'excluded'. In the states 'proposed', 'mislabelled' and
    'missed', `label` and `min_score` apply to the samples' proposals."""
    sort: str = "name"  # or 'class', 'split', 'size', 'objects', 'likeness', 'score' (best first) or 'next' (to label)
    column: str | None = None  # a table's column to sort by instead
    descending: bool = False
    among: Ids | None = None  # only these samples, and in this order unless `sort` is other than 'name'
    limit: int = -1  # only the first matches, counted before `descending` reverses the order
    min_score: float = 0


@dataclass(slots=True)
class Counts:
    """All counts but `states` are of the samples in use."""

    states: Counter[str] = field(default_factory=Counter)  # by the values of `Query.state`
    splits: Counter[str | None] = field(default_factory=Counter)
    classes: dict[str, Counter[str | None]] = field(default_factory=dict)  # samples that have the class, by split
    objects: dict[str, Counter[str | None]] = field(default_factory=dict)  # likewise, for the classes that have any

    def balance(self) -> tuple[str, dict[str, Counter[str | None]]]:
        """The unit of class balance, 'objects' or 'images', and each class's counts, the largest class first."""
        images = {name: splits for name, splits in self.classes.items() if splits.total()}
        unit, sizes = ("objects", self.objects) if images and len(self.objects) == len(images) else ("images", images)
        return unit, dict(sorted(sizes.items(), key=lambda item: -item[1].total()))


def select(project: ProjectOrPath, query: Query | None = None, progress: Progress = silent) -> Ids:
    """The ids of the samples that match, in order."""
    query = query or Query()
    ids = Project.of(project).index.search.select(
        text=query.text,
        label=query.label,
        split=query.split,
        state=query.state,
        sort=query.sort,
        column=query.column,
        among=query.among,
        limit=query.limit,
        min_score=query.min_score,
        progress=progress,
    )
    return ids[::-1] if query.descending else ids


def count(project: Project) -> Counts:
    counts, statistics = Counts(), project.index.statistics
    classes: defaultdict[str, Counter[str | None]] = defaultdict(Counter, {name: Counter() for name in project.classes})
    for label, split, samples in statistics.label_counts():
        counts.splits[split] += samples
        if label is not None:
            classes[label][split] += samples
    for name, split, samples, objects in statistics.annotation_counts():
        classes[name][split] += samples
        if objects:
            counts.objects.setdefault(name, Counter())[split] = objects
    counts.states.update({"in use": counts.splits.total(), **project.index.search.state_counts()})
    counts.classes = dict(classes)
    return counts


def counted_samples(project: Project, number: int) -> str:
    """Such as '3 images' or '1 row'."""
    return counted(number, "row" if project.spec.input == InputKind.TABLE else "image")
