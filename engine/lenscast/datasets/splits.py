"""The automatic split: stratified, seeded, and with duplicates, clips and named groups kept in one split.

A sample's `split_by` says who placed it: its `source`, the `user`, or this module, which marks it `auto`, or
`carved` when it came from the train split of a source that has no validation split.
"""

import hashlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lenscast.config.schema import Datasets
from lenscast.core.errors import BAD_REGEX, LenscastError
from lenscast.core.fingerprints import component_roots
from lenscast.core.progress import Progress, silent
from lenscast.datasets.duplicates import find_clips, find_duplicates
from lenscast.datasets.good_only import bad_samples
from lenscast.project import Project
from lenscast.project.index import Index
from lenscast.project.index.duplicates import ClipFrame
from lenscast.project.index.splits import CLASS_SEPARATOR, RenderedSample

Assignment = tuple[str, int]  # a split and a sample
_ClassCounts = defaultdict[str, Counter[str]]  # samples by class and split

_DOMINANT = 0.9  # a clip that holds more of a class than this cannot be kept in one split
_MAX_COPIES = 3  # of a frame; more duplicates show a scene that returns, and not a video that was copied
_SEGMENTS = 10  # such a clip is cut into this many runs of consecutive frames
_MANY_NEW = 0.25  # with more than this share of its frames newly labelled, it is cut afresh


@dataclass(slots=True)
class _SplitGroup:
    """Samples that go to one split together."""

    key: bytes  # a hash of the seed and the files' content, so it is the same in any project
    ids: tuple[int, ...]
    classes: tuple[str, ...]  # once for each sample that has the class
    split: str = "train"


def assign_splits(project: Project, progress: Progress = silent) -> None:
    """Find the duplicates, and give a split to each labelled sample that has none. The others keep theirs."""
    index = project.index
    find_duplicates(project, progress)
    clips = find_clips(index, progress)
    progress("Splitting", 0, 0)
    with index.transaction():
        index.duplicates.set_clips(clips)
        index.splits.release_source_train_split()
        index.splits.clear_unlabelled()
        index.splits.assign(split_assignments(index, project.config.datasets))
        index.splits.assign(("val", sample) for sample in bad_samples(project, project.classes, "train"))


def split_assignments(index: Index, settings: Datasets) -> list[Assignment]:
    """Splits for the samples that have none, and for automatically placed ones that have to join their group."""
    assignments = _assignments(index, settings)
    if frames := _unbalanced_frames(index, settings, assignments):
        with index.splits.as_if_unassigned(frames):
            return _assignments(index, settings)
    return assignments


def _unbalanced_frames(index: Index, settings: Datasets, assignments: list[Assignment]) -> list[int]:
    """The frames of dominant clips that have to be split afresh.

    A newly labelled frame follows its neighbour, so the shares drift. They may fall to half or grow to double.
    Many new frames at once, which may show a new class, would all follow the same neighbour.
    """
    found, new = [], {sample: split for split, sample in assignments}
    shares = {"val": settings.val_fraction, "test": settings.test_fraction}
    for series in index.duplicates.frames(dominant_clips(index).values()):
        frames = [frame for frame in series if frame.movable]
        if 0 < (added := sum(frame.split is None for frame in frames)) < len(frames):
            counts = Counter(new.get(frame.sample, frame.split) for frame in frames)
            ratios = [counts[split] / len(frames) / share for split, share in shares.items() if share]
            if added > _MANY_NEW * len(frames) or not all(0.5 <= ratio <= 2 for ratio in ratios):
                found += [frame.sample for frame in frames]
    return found


def _assignments(index: Index, settings: Datasets) -> list[Assignment]:
    rendered = index.splits.rendered_samples()  # they help training, but say nothing about accuracy on photographs
    train_only = {sample for sample, *_ in rendered}
    group_of = {sample: n for sample, n in linked_samples(index, settings.group).items() if sample not in train_only}
    assignments = _join_groups(index, group_of)
    assignments += [("train", sample) for sample, _, split, movable in rendered if movable and split != "train"]
    assigned, counts = {sample for _, sample in assignments}, _class_counts(index, rendered)
    groups = _unassigned_groups(index, group_of, settings.split_seed, assigned)
    _stratify(groups, counts, settings)
    has_val = any(splits["val"] for splits in counts.values()) or any(split == "val" for split, _ in assignments)
    if not has_val and any(len(group.ids) > 1 for group in groups):
        # Every class is one group. A leak, which Health reports, is better than an empty validation split.
        groups = _unassigned_groups(index, {}, settings.split_seed, assigned)
        _stratify(groups, _class_counts(index, rendered), settings)
    assignments += sorted(((group.split, sample) for group in groups for sample in group.ids), key=lambda pair: pair[1])
    if settings.val_fraction and (moved := _clips_for_validation(index, group_of, assignments)):
        return [pair for pair in assignments if pair[1] not in moved] + [("val", sample) for sample in sorted(moved)]
    return assignments


def sample_groups(project: Project, group: str, limit: int = -1) -> Iterator[tuple[int, object]]:
    """Each sample in a named group, with the group's name. With `limit`, only the first samples are looked at.

    `group` is a table's column, or else a regular expression to search the paths for.
    """
    return _named_groups(project.index, group, limit)


def linked_samples(index: Index, group: str | None) -> dict[int, int]:
    """A group number for each sample that has a duplicate, a clip or a named group."""
    duplicates, dominant = index.duplicates, set(dominant_clips(index).values())
    frames = duplicates.frames(dominant) if dominant else []
    links = list(_duplicate_links(index, {frame.sample for clip in frames for frame in clip}))
    links += [(sample, segment[0]) for clip in frames for segment in _segments(clip) for sample in segment]
    links += [link for link in duplicates.clip_links() if link[1] not in dominant]
    if group:
        firsts: dict[object, int] = {}
        links += [(sample, firsts.setdefault(name, sample)) for sample, name in _named_groups(index, group)]
    ids, pairs = np.unique(np.array(links, np.int64), return_inverse=True)
    return dict(zip(ids.tolist(), component_roots(len(ids), pairs.reshape(-1, 2)).tolist(), strict=True))


def _duplicate_links(index: Index, in_dominant: set[int]) -> Iterator[tuple[int, int]]:
    """Pairs of duplicates that have to share a split.

    Before a fixed camera, many frames are near duplicates. They would chain all videos, or all segments of a clip,
    into one group. So two videos are linked only if one is largely a copy of the other.
    """
    links, video_of = index.duplicates.links(), index.duplicates.video_frames()
    sizes, lengths = Counter(first for _, first in links), Counter(video_of.values())
    videos: defaultdict[int, set[int]] = defaultdict(set)  # of each group of duplicates
    for sample, first in links if video_of else ():
        if sample in video_of:
            videos[first].add(video_of[sample])
    for sample, first in links:
        chains = sizes[first] > _SEGMENTS or len(videos.get(first, ())) > 1
        if not (chains and (sample in in_dominant or sample in video_of)):
            yield sample, first
    copies = (sorted(clips) for first, clips in videos.items() if sizes[first] <= _MAX_COPIES)
    shared = Counter(pair for clips in copies for pair in itertools.combinations(clips, 2))
    yield from (pair for pair, count in shared.items() if 2 * count >= min(lengths[clip] for clip in pair))


def _segments(frames: list[ClipFrame]) -> Iterator[list[int]]:
    """Cut a clip into runs of consecutive frames. A frame without a split goes with the nearest that has one."""
    ids = np.array([frame.sample for frame in frames], np.int64)
    if not (placed := [frame for frame in frames if frame.split]):
        yield from (segment.tolist() for segment in np.array_split(ids, _SEGMENTS))
        return
    # Frames that have a split are cut where it changes, and where the clip would have been cut without it.
    splits, positions = np.array([frame.split for frame in placed]), np.array([frame.position for frame in placed])
    tenths = np.arange(len(placed)) * _SEGMENTS // len(placed)
    numbers = np.concatenate([[0], np.cumsum((splits[1:] != splits[:-1]) | (np.diff(tenths) > 0))])
    nearest = np.searchsorted((positions[1:] + positions[:-1]) / 2, [frame.position for frame in frames])
    yield from (segment.tolist() for segment in np.split(ids, np.flatnonzero(np.diff(numbers[nearest])) + 1))


def dominant_clips(index: Index) -> dict[str, int]:
    """The classes that lie nearly all in one clip, with that clip. '' stands for samples that have no class."""
    if not (counts := index.duplicates.clip_class_counts()):
        return {}
    totals = index.statistics.class_totals()
    if any(totals):  # background images are not a class
        counts = [row for row in counts if row[0]]
    return {name: clip for name, clip, count in counts if count > max(1, _DOMINANT * totals[name])}


def _named_groups(index: Index, group: str, limit: int = -1) -> Iterator[tuple[int, object]]:
    if group in index.samples.columns():
        return index.samples.cells(group, limit)
    try:
        pattern = re.compile(group)
    except BAD_REGEX as error:
        raise LenscastError(f"The group '{group}' is not a regular expression: {error}.") from error
    matches = ((sample, pattern.search(path)) for sample, path in index.samples.paths(limit))
    return ((sample, " ".join(match.groups("")) or match[0]) for sample, match in matches if match)


def _clips_for_validation(index: Index, group_of: dict[int, int], assignments: list[Assignment]) -> set[int]:
    """The smallest clip of each class that would have no validation sample.

    That happens when frames are labelled one by one, since each follows the first frame of its clip.
    """
    if not index.duplicates.any_clip():
        return set()
    missing, members = index.splits.labels_without_validation(assignments), defaultdict(list)
    for row in index.splits.validation_candidates(group_of if missing else []):
        members[group_of[row[0]]].append(row)
    moved: set[int] = set()
    for rows in sorted(members.values(), key=len):
        samples, labels, movable, in_clip = zip(*rows, strict=True)
        sizes = Counter(labels)
        if all(movable) and any(in_clip) and all(2 * size <= missing.get(name, 0) for name, size in sizes.items()):
            moved.update(samples)
            missing = {name: total for name, total in missing.items() if name not in sizes}
    return moved


def _join_groups(index: Index, group_of: dict[int, int]) -> list[Assignment]:
    """Samples follow a member of their group that has a split: the user's choice, else the source's, else train."""
    members = defaultdict(list)
    for row in index.splits.of(group_of):
        members[group_of[row[0]]].append(row)
    assignments = []
    for rows in members.values():
        if len({split for _, split, _ in rows}) == 1:
            continue
        ranked = [(by != "user", by != "source", split != "train", split) for _, split, by in rows if split]
        _, not_from_source, _, group_split = min(ranked)
        for sample, split, by in rows:
            # What the source put in train never joins the source's own test split.
            target = "train" if by == "carved" and not not_from_source else group_split
            if by in ("auto", "carved") and split != target:
                assignments.append((target, sample))
    return assignments


def _class_counts(index: Index, rendered: list[RenderedSample]) -> _ClassCounts:
    """The samples that are in each split already, other than rendered ones."""
    counts: _ClassCounts = defaultdict(Counter)
    for name, split, count in index.splits.class_counts():
        counts[name][split] += count
    for _, name, rendered_split, _ in rendered:
        if rendered_split:
            counts[name][rendered_split] -= 1
    return counts


def _unassigned_groups(index: Index, group_of: dict[int, int], seed: int, assigned: set[int]) -> list[_SplitGroup]:
    salt = f"{seed}:".encode()
    singles: list[_SplitGroup] = []
    linked: defaultdict[int, list[_SplitGroup]] = defaultdict(list)
    interned: dict[str, tuple[str, ...]] = {}  # one tuple for a million samples of a class
    for sample, content, names in index.splits.unassigned():
        if sample not in assigned:
            classes = interned.setdefault(names, tuple(names.split(CLASS_SEPARATOR)))
            single = _SplitGroup(hashlib.blake2b(salt + content, digest_size=8).digest(), (sample,), classes)
            (linked[group_of[sample]] if sample in group_of else singles).append(single)
    return singles + [_merged(members) for members in linked.values()]


def _merged(members: list[_SplitGroup]) -> _SplitGroup:
    # It is hashed again, since the least of many keys would put large groups first, and so all in validation.
    key = hashlib.blake2b(min(member.key for member in members), digest_size=8).digest()
    classes = tuple(name for member in members for name in member.classes)
    return _SplitGroup(key, tuple(member.ids[0] for member in members), classes)


def _stratify(groups: list[_SplitGroup], counts: _ClassCounts, settings: Datasets) -> None:
    """Fill each class's quota of validation and test samples, rarest class first, in the order of the keys."""
    remaining = Counter(name for group in groups for name in group.classes)
    totals = {name: count + counts[name].total() for name, count in remaining.items()}
    by_rarest = defaultdict(list)
    for group in groups:
        by_rarest[min((totals[name], name) for name in group.classes)].append(group)
    for (total, rarest), candidates in sorted(by_rarest.items()):
        filled = counts[rarest]
        pool = total if settings.test_fraction else total - filled["test"]
        quotas = [("val", pool * settings.val_fraction), ("test", pool * settings.test_fraction)]
        for group in sorted(candidates, key=lambda group: group.key):
            size = group.classes.count(rarest)
            for name in group.classes:
                remaining[name] -= 1
            if all(remaining[name] or counts[name]["train"] for name in group.classes):
                for split, quota in quotas:
                    first = quota and not filled[split] and 2 * size <= total
                    if first or filled[split] + size / 2 <= quota:
                        group.split = split
                        break
            for name in group.classes:
                counts[name][group.split] += 1
