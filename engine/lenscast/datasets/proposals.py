"""Labels that a model proposes. They are stored apart, and become labels only when the user accepts them.

Storing proposals is no edit. Accepting and rejecting are, so they can be undone.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.wording import counted
from lenscast.datasets.answer_proposals import proposals_from
from lenscast.datasets.journal import Change, editing, valid_class_name
from lenscast.datasets.parsing.reading import class_key
from lenscast.datasets.queries import counted_samples
from lenscast.labels import masks
from lenscast.labels.records import Record, Shape
from lenscast.labels.rle import Patch
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project, ProjectOrPath
from lenscast.project.index.database import Ids
from lenscast.project.index.proposals import Kind as Kind
from lenscast.project.index.proposals import Proposal as Proposal
from lenscast.project.index.proposals import ProposalTable, Status
from lenscast.runtime.decoders.boxes import iou

__all__ = ["accept", "reject"]

QUICK_MODEL = "quick model"  # the name of the model that is fitted to the labels so far
SAME_OBJECT = 0.5  # the IoU from which two shapes are one object

_CHUNK = 2000  # samples that are read at a time, which bounds the memory

_Decide = Callable[[list[Proposal]], dict[int, bool]]  # from a sample's pending proposals: by key, whether to accept
_Amend = Callable[[Proposal], Proposal]  # gives an accepted proposal as the user has corrected it


@dataclass(slots=True)
class Batch:
    """What a model has proposed, ready for `store`."""

    model: str
    classes: list[str]  # the project's, when the model was asked
    proposals: dict[int, list[Proposal]] = field(default_factory=dict)  # by sample; an empty list withdraws older ones
    labels: dict[int, Record] = field(default_factory=dict)  # the labelled samples among them, as the model saw them
    order: list[int] | None = None  # the samples to label next
    remaining: int = 0  # samples that a limit has left for a later batch


def add(project: ProjectOrPath, answers: Mapping[int, Mapping[str, Any]], model: str) -> int:
    """Store answers like those of `predict`, by sample, as proposals. Returns the number of samples that got any."""
    project = Project.of(project)
    found = {record.id: proposals_from(project, record, answers[record.id]) for record in project.index.get(answers)}
    return len(store(project, Batch(model, list(project.classes), found)))


def add_by_path(project: Project, answers: Mapping[str, Mapping[str, Any]], model: str) -> int:
    """As `add`, by the images' absolute paths."""
    records = project.index.records() if answers else ()
    return add(project, {record.id: answers[record.path] for record in records if record.path in answers}, model)


def store(project: Project, batch: Batch, keep: Collection[int] = ()) -> list[int]:
    """Replace the pending proposals of the batch's samples, and return those that got any.

    It skips the samples in `keep`, those whose labels have changed meanwhile, and whatever the user has rejected.
    """
    stored, kept = list[int](), set(map(int, keep))
    index, kind = project.index, project.spec.label
    for chunk in _chunks(sample for sample in batch.proposals if sample not in kept):
        with project.transaction():  # one for each chunk, so that no edit waits for long
            rename = _class_renamer(project, batch.classes)
            ids = np.setdiff1d(chunk, index.proposals.partly_reviewed())
            rejected = index.proposals.of(ids, Status.REJECTED)
            records = [each for each in index.get(ids) if _same_labels(each, batch.labels.get(each.id, Record("")))]
            new = [
                replace(renamed, sample=record.id, model=batch.model)
                for record in records
                for proposal in batch.proposals[record.id]
                if (renamed := rename(proposal)) and not _repeats(renamed, rejected.get(record.id, []), record, kind)
            ]
            index.proposals.replace([record.id for record in records], new)
            stored += dict.fromkeys(proposal.sample for proposal in new)
    if batch.order is not None:
        with project.transaction():
            index.proposals.set_order(batch.order)
    return stored


def pending(project: Project, ids: Iterable[int]) -> dict[int, list[Proposal]]:
    """The proposals of those samples that have any, the best first."""
    return project.index.proposals.of(ids)


def table(
    project: Project,
    label: str | None = None,
    min_score: float = 0,
    kind: Kind = Kind.LABEL,
    offset: int = 0,
    limit: int = -1,
) -> ProposalTable:
    """The pending proposals of the samples in use, by class and then by falling score."""
    return project.index.proposals.table(kind, label, min_score, offset, limit)


def class_counts(project: Project, min_score: float = 0, kind: Kind = Kind.LABEL) -> dict[str | None, int]:
    """The number of pending proposals of each class. None counts texts, and images with nothing in them."""
    return project.index.proposals.class_counts(kind, min_score)


def accepted_unchanged(project: Project, ids: Iterable[int]) -> Ids:
    """Those of the samples whose labels all came from a model, and were not corrected."""
    return project.index.proposals.accepted_unchanged(ids)


def accepted_note(project: Project, ids: Iterable[int]) -> str | None:
    """What to say beside a score on these samples, if a model gave some of their labels."""
    if not (number := len(accepted_unchanged(project, ids := list(ids)))):
        return None
    return (
        f"The labels of {number:,} of these {counted_samples(project, len(ids))} were accepted unchanged from a model. "
        "Mistakes that nobody noticed in them make the score look better than it is."
    )


def doubt(proposals: Sequence[Proposal]) -> float:
    """How unsure a model is of a sample, from 0 to 1."""
    return 1 - float(np.mean([proposal.score for proposal in proposals] or [0]))


def accept(project: ProjectOrPath, ids: Collection[int] | Ids, min_score: float = 0) -> None:
    """Make labels of these samples' proposals, and reject the weaker ones. A sample with only weak ones is skipped."""

    def decide(proposals: list[Proposal]) -> dict[int, bool]:
        decisions = {proposal.key: proposal.score >= min_score for proposal in proposals}
        return decisions if any(decisions.values()) else {}

    project = Project.of(project)
    _review(project, f"Accept the proposals for {counted_samples(project, len(ids))}", ids, decide)


def reject(project: ProjectOrPath, ids: Collection[int] | Ids) -> None:
    """Drop these samples' proposals. The same ones are not proposed again."""
    project = Project.of(project)
    title = f"Reject the proposals for {counted_samples(project, len(ids))}"
    _review(project, title, ids, lambda proposals: {proposal.key: False for proposal in proposals})


def accept_keys(project: Project, keys: Collection[int] | Ids, min_score: float = 0, label: str | None = None) -> None:
    """Accept single proposals, with `label` as another class.

    Where that leaves an image only proposals under `min_score`, they are rejected.
    """
    title = f"Accept {counted(len(keys), 'proposal')}{f' as {label}' if label else ''}"
    name = label and valid_class_name(label)
    _review_keys(project, title, keys, True, min_score, lambda each: _with_class(each, name) if name else each)


def reject_keys(project: Project, keys: Collection[int] | Ids, min_score: float = 0) -> None:
    """Reject single proposals. `min_score` is as in `accept_keys`."""
    _review_keys(project, f"Reject {counted(len(keys), 'proposal')}", keys, False, min_score)


def correct(project: Project, key: int, shape: Shape) -> None:
    """Accept a proposed object with another class or geometry."""
    ids = project.index.proposals.samples_of([key])
    _review(project, "Correct a proposal", ids, lambda _: {key: True}, partial(replace, label=shape.label, shape=shape))


def shape_ious(shape: Shape, others: Sequence[Shape], record: Record, kind: LabelKind) -> NDArray[np.float64]:
    """The IoU of a shape with each other one in an image. Objects that lie side by side at a slant have nearly the
    same box, so they are compared by their pixels. A thin region's pixels would rarely match."""
    ious = np.array(iou(np.array(shape.box), np.reshape([other.box for other in others], (-1, 4))), float)
    if kind.has_objects and record.width and (shape.polygons or shape.rle) and ious.any():
        patch = masks.patch_of(shape, record.width, record.height)
        for row in np.flatnonzero(ious).tolist():
            if others[row].polygons or others[row].rle:
                ious[row] = _patch_iou(patch, masks.patch_of(others[row], record.width, record.height))
    return ious


def keep_other_objects(change: Change, ids: Iterable[int], shapes: list[Shape]) -> None:
    """After the user has given samples these shapes, bring back the proposed objects that none of them replaces."""
    change.samples.keep_proposals()
    for sample, proposals in change.index.proposals.of(ids, None).items():
        if not change.samples.relabelled(sample):
            continue
        (record,), kind = change.index.get([sample]), change.spec.label
        others = [p for p in proposals if shapes and p.shape and not _overlaps(p.shape, shapes, record, kind)]
        kept = [each for each in others if each.status == Status.PENDING]
        kept += [replace(each, status=Status.CORRECTED) for each in proposals if each.status == Status.ACCEPTED]
        change.index.proposals.replace([sample], kept)


def _review_keys(
    project: Project, title: str, keys: Collection[int] | Ids, accepted: bool, min_score: float, amend: _Amend = replace
) -> None:
    chosen = set(map(int, keys))

    def decide(proposals: list[Proposal]) -> dict[int, bool]:
        finished = all(proposal.key in chosen or proposal.score < min_score for proposal in proposals)
        decided = [proposal.key for proposal in proposals if finished or proposal.key in chosen]
        return {key: accepted and key in chosen for key in decided} if chosen.intersection(decided) else {}

    _review(project, title, project.index.proposals.samples_of(keys), decide, amend)


def _review(project: Project, title: str, ids: Iterable[int], decide: _Decide, amend: _Amend = replace) -> None:
    with editing(project, title) as change:
        labelled: list[int] = []
        for chunk in _chunks(dict.fromkeys(map(int, ids))):
            change.samples.save_proposals(chunk)
            by_sample, by_class = project.index.proposals.of(chunk, None), defaultdict(list)
            for record in project.index.get(by_sample):
                accepted = _apply_decisions(record, by_sample[record.id], decide, amend)
                if accepted and accepted[0].label and not accepted[0].shape:
                    by_class[change.ensure_class(accepted[0].label)].append(record.id)
                elif accepted:
                    _annotate(change, record.id, accepted)
                labelled += [record.id] * bool(accepted)
            for name, samples in by_class.items():
                change.samples.set_label(samples, name)
            project.index.proposals.put(each for proposals in by_sample.values() for each in proposals)
        change.update_splits(labelled)


def _apply_decisions(record: Record, proposals: list[Proposal], decide: _Decide, amend: _Amend) -> list[Proposal]:
    """Change the statuses of a sample's proposals, and return those that have just been accepted."""
    waiting = [proposal for proposal in proposals if proposal.status == Status.PENDING]
    decisions = decide(waiting)
    accepted = [proposal for proposal in waiting if decisions.get(proposal.key)]
    by_user = record.annotation() is not None and not any(each.status == Status.ACCEPTED for each in proposals)
    for proposal in waiting:
        if proposal.key in decisions:
            proposal.status = Status.ACCEPTED if decisions[proposal.key] else Status.REJECTED
    for proposal in accepted:
        if (amended := amend(proposal)) != proposal:
            proposal.shape, proposal.label, by_user = amended.shape, amended.label, True
    for proposal in proposals:
        if by_user and proposal.status == Status.ACCEPTED:
            proposal.status = Status.CORRECTED
    return accepted


def _annotate(change: Change, sample: int, accepted: list[Proposal]) -> None:
    def modify(record: Record) -> None:
        if accepted[0].labels is not None:
            record.labels = sorted(map(change.ensure_class, accepted[0].labels))
        elif accepted[0].text is not None:
            record.text = accepted[0].text
        else:
            shapes = [change.checked_shape(proposal.shape) for proposal in accepted if proposal.shape]
            record.shapes = [*(record.shapes or []), *shapes]

    change.annotate([sample], modify)


def _class_renamer(project: Project, classes_then: Sequence[str]) -> Callable[[Proposal], Proposal | None]:
    """A model keeps the names that it was trained with. The function gives None for a class that was removed."""
    renames, classes = project.index.labels.renames(), set(project.classes)
    spellings = {class_key(name): name for name in project.classes}
    removed = {None, project.background_class, *(name for name in classes_then if name not in classes)}

    def current(name: str) -> str | None:
        new = name if name in classes else renames.get(name, spellings.get(class_key(name), name))
        return None if new in removed else new

    def rename(proposal: Proposal) -> Proposal | None:
        if proposal.labels:
            return replace(proposal, labels=sorted({name for name in map(current, proposal.labels) if name}))
        if proposal.label is None:
            return proposal
        return _with_class(proposal, name) if (name := current(proposal.label)) else None

    return rename


def _with_class(proposal: Proposal, name: str) -> Proposal:
    """A text, or an image with nothing in it, has no class to change."""
    return replace(
        proposal, label=proposal.label and name, shape=proposal.shape and replace(proposal.shape, label=name)
    )


def _same_labels(first: Record, second: Record) -> bool:
    return (first.label, first.annotation()) == (second.label, second.annotation())


def _repeats(proposal: Proposal, rejected: list[Proposal], record: Record, kind: LabelKind) -> bool:
    alike = [each for each in rejected if (each.classes, each.text) == (proposal.classes, proposal.text)]
    shapes = [each.shape for each in alike if each.shape]
    return _overlaps(proposal.shape, shapes, record, kind) if proposal.shape else bool(alike)


def _overlaps(shape: Shape, others: Sequence[Shape], record: Record, kind: LabelKind) -> bool:
    return bool(others) and bool(shape_ious(shape, others, record, kind).max() >= SAME_OBJECT)


def _patch_iou(first: Patch, second: Patch) -> float:
    start, end = np.maximum(first.box[:2], second.box[:2]), np.minimum(first.box[2:], second.box[2:])
    width, height = np.maximum(end - start, 0)
    one, other = (each.inside[start[1] - each.top :, start[0] - each.left :] for each in (first, second))
    shared = int(np.count_nonzero(one[:height, :width] & other[:height, :width]))
    return shared / max(int(np.count_nonzero(first.inside) + np.count_nonzero(second.inside)) - shared, 1)


def _chunks(ids: Iterable[int]) -> Iterator[list[int]]:
    remaining = iter(ids)
    return iter(lambda: list(islice(remaining, _CHUNK)), [])
