"""Keeps a sample with its image, whatever happens to the file.

A sample whose file has gone or changed is parked. When a new file turns out to hold its image, the sample takes that
file's place in the index, with its id, its edits and its split.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from lenscast.core import images
from lenscast.core.filenames import stem_of, suffix_of
from lenscast.core.progress import Progress
from lenscast.datasets.importing import identity
from lenscast.datasets.importing.detect_format import PATH_FORMATS
from lenscast.datasets.importing.identity import ImageTransform
from lenscast.datasets.importing.sources import OpenSource
from lenscast.datasets.parsing.coordinates import same_aspect_ratio
from lenscast.datasets.parsing.merging import NO_IMAGE, UNLISTED
from lenscast.datasets.parsing.unpacking import unpack_folder
from lenscast.datasets.renames import relabeller
from lenscast.labels import masks
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.project.index.parked import Appearance, ParkedSamples, SampleFile, SampleState

_CHUNK = 2000  # samples per commit
_MAX_PAIRS = 50_000_000  # of images that are compared regardless of their names

_Files = dict[int, SampleFile]  # by id
_Match = tuple[SampleFile, SampleFile, ImageTransform | None]  # a parked sample, and the one that it replaces


def replace_changed(project: Project, ids: list[int]) -> None:
    """Park samples whose files have changed. Each file becomes a new sample, with the source's labels for its path."""
    with project.transaction():
        project.index.parked.park_and_replace(ids)
        project.index.labels.reset_unverified(relabeller(project))


def restore_images(project: Project, progress: Progress) -> None:
    """Look for parked samples among the files that were verified since the last check."""
    store = project.index.parked
    parked = store.images()
    for sample, labels in store.edited_labels().items():
        if not Record.labelled(*labels).suits(project.spec.label):  # they were made for another task
            del parked[sample]
    if parked:
        new, previous = store.new_images(), {_slot(file): file for file in reversed(parked.values())}
        matches = [
            *_match_by_key(parked, new, lambda file: (file.location, file.content)),
            *_match_by_key(parked, new, lambda file: (file.content, file.part, file.path.rpartition("/")[2])),
            *_match_by_key(parked, new, lambda file: (file.content, file.part)),
            # A sample that was edited during an import may have no digest yet.
            *_match_by_key(parked, new, lambda file: file.location, lambda file: file.content is None),
        ]
        matches += _match_by_appearance(store, parked, new, progress)
        _mark_stale_labels(project, matches, new.values(), previous)
        for start in range(0, len(matches), _CHUNK):
            progress("Following moved and changed files", start, len(matches))
            _restore(project, [(old.id, file.id, change) for old, file, change in matches[start : start + _CHUNK]])
    with project.index.transaction():
        store.mark_checked()


def renamed_out_of_list(
    project: Project, source: int, opened: OpenSource, gone: Mapping[tuple[str, int], int]
) -> list[Record]:
    """Records for images that a label file names only by their old name, which it has not caught up with.

    Call it when the source has been read. `gone` holds the samples that it has not yielded, by stored path and part.
    """
    store, paths, notes = project.index.parked, project.index.sources.resolver(), opened.notes
    if not notes.warning_counts[UNLISTED]:
        return []
    missing = {
        stem_of(item.path.rpartition(": ")[2].replace("\\", "/")) for item in notes.skipped if item.reason == NO_IMAGE
    }
    present, wanted, found = project.index.samples.ids_by_path(source), set(), set()
    for file in store.images().values():
        if file.source == source and (old := store.state(file.id, parked=True)):
            now = store.state(present.get((file.path, file.part), 0), parked=False)
            still_listed = now and (file.path, file.part) not in gone and now.file_labels == old.file_labels
            if still_listed or old.renamed_alone or stem_of(file.path) in missing:
                wanted.add((Path(paths.absolute(source, file.path)).parent, file.content))
    for (path, _), sample in gone.items():
        old, absolute = store.state(sample, parked=False), Path(paths.absolute(source, path))
        if old and old.renamed_alone and old.file_labels == (None, None) and absolute.is_file():
            found.add(str(absolute))  # an earlier import found it
        elif old and not absolute.exists() and (old.renamed_alone or stem_of(path) in missing):
            wanted.update((absolute.parent, record.digest) for record in project.index.get([sample]))
    folders = {folder for folder, _ in wanted}
    unlisted = [
        item.path for item in notes.skipped if suffix_of(item.path) in images.SUFFIXES and item.reason != NO_IMAGE
    ]
    found |= {
        path
        for path in unlisted
        if (folder := Path(path).parent) in folders
        and (paths.stored(source, path), 0) not in present
        and (folder, identity.file_digest(path) or b"") in wanted
    }
    found.intersection_update(unlisted)
    notes.skipped[:] = [item for item in notes.skipped if item.path not in found]
    notes.warning_counts -= Counter({UNLISTED: len(found)})
    if rest := [path for path in unlisted if path not in found]:
        notes.examples[UNLISTED] = opened.tree.relative(rest[0])
    return [Record(path) for path in sorted(found)]


def restore_table_rows(project: Project, source: int) -> None:
    """A table row is recognised by its cells, since its number changes when another is inserted above it."""
    if parked := project.index.parked.table_rows(source):
        rows = project.index.parked.matching_table_rows(source)
        matches = [
            *_match_by_key(parked, rows, lambda row: (row.location, row.content)),
            *_match_by_key(parked, rows, lambda row: row.content),
        ]
        _restore(project, [(old.id, row.id, None) for old, row, _ in matches])


def restore_to_pages(project: Project, source: int, parked: Mapping[tuple[str, int], int]) -> None:
    """Pass the edits of multi-page files, which release 0.1.0 imported as one sample each, on to their pages.

    `parked` holds the ids of the source's samples that have just been parked, by stored path and part. The class, the
    split and the exclusion apply to every page. The first page also gets the id and what was drawn or typed.
    """
    index, media = project.index, project.folder / "media"
    if not parked or not media.is_dir():
        return
    paths, pages = index.sources.resolver(), defaultdict(list)
    for page, page_source, path in index.samples.pages():
        pages[Path(paths.absolute(page_source, path)).parent].append(page)
    first_pages = []
    for (path, _), sample in parked.items() if pages else ():
        ids = pages.get(unpack_folder(Path(paths.absolute(source, path)), media))
        if not ids or not (old := index.parked.state(sample, parked=True)):
            continue
        has_class = old.annotation is None and old.source_annotation is None
        for page in ids[1:]:
            if new := index.parked.state(page, parked=False):
                inherited = replace(old, id=page, edited=old.edited and has_class)
                index.parked.restore(None, page, _merged(project, inherited, new, None))
                index.journal.copy_history(sample, page, with_labels=has_class)
        first_pages.append((sample, ids[0], None))
    _restore(project, first_pages)


def _match_by_key(
    parked: _Files, new: _Files, key: Callable[[SampleFile], Hashable], only: Callable[[SampleFile], bool] = bool
) -> Iterator[_Match]:
    """The files that match are removed from `parked` and `new`."""
    candidates = defaultdict(list)
    for file in filter(only, reversed(parked.values())):
        candidates[key(file)].append(file.id)
    for file in list(new.values()):
        if ids := candidates.get(key(file)):
            yield parked.pop(ids.pop()), new.pop(file.id), None


def _match_by_appearance(store: ParkedSamples, parked: _Files, new: _Files, progress: Progress) -> Iterator[_Match]:
    """Images that were re-encoded, resized or rotated. Under another name, the match has to be unambiguous."""
    if not parked or not new:
        return
    olds, news = store.appearances(parked, parked=True), store.appearances(new, parked=False)
    by_name = defaultdict(list)
    for sample in news:
        by_name[_without_suffix(new[sample])].append(sample)
    compared: dict[int, dict[int, tuple[float, ImageTransform]]] = {}
    for done, (old, image) in enumerate(olds.items()):
        progress("Comparing changed files", done, len(olds))
        ids = by_name.get(_without_suffix(parked[old]), [])
        compared[old] = {sample: identity.compare(image, news[sample]) for sample in ids}
    # Other names are searched for images that the user changed, and for those whose name now belongs to another image.
    recent = {old: changed for old, changed in store.recently_parked().items() if old in olds and olds[old].thumbnail}
    displaced = {old for old in recent if compared[old] and min(distance for distance, _ in compared[old].values()) > 1}
    nearest = _nearest({old: olds[old] for old, changed in recent.items() if changed}, news)
    nearest |= _nearest({old: olds[old] for old in displaced if not recent[old]}, news)
    found: list[tuple[float, int, int, ImageTransform]] = []
    for done, (old, image) in enumerate(olds.items()):
        progress("Comparing changed files", done, len(olds))
        same_name = compared.pop(old)
        results = {sample: identity.compare(image, news[sample]) for sample in nearest.get(old, ())} | same_name
        for sample, (distance, transform) in results.items():
            runner_up = min((other for key, (other, _) in results.items() if key != sample), default=np.inf)
            if sample in same_name and distance <= 1:
                found.append((distance, old, sample, transform))
            elif distance <= 0.5 and (rank := 3 * distance + 0.1) < runner_up:
                found.append((rank, old, sample, transform))
    for _, old, sample, transform in sorted(found, key=lambda match: (match[0], -match[1])):
        if old in parked and sample in new:
            yield parked.pop(old), new.pop(sample), transform


def _without_suffix(file: SampleFile) -> tuple[str, int]:
    return file.path.rpartition(".")[0].casefold(), file.part


def _slot(file: SampleFile) -> Hashable:
    """What a label file knows an image by. Most formats ignore its suffix."""
    return file.source, _without_suffix(file)


def _nearest(olds: dict[int, Appearance], news: dict[int, Appearance]) -> dict[int, list[int]]:
    """For each old image, the few new ones that are most similar to it in any orientation."""
    ids = [sample for sample, image in news.items() if image.thumbnail]
    if not 0 < len(olds) * len(ids) <= _MAX_PAIRS:
        return {}
    greys = np.array([np.frombuffer(news[sample].thumbnail or b"", np.uint8) for sample in ids], np.float32)
    matcher, nearest = cv2.BFMatcher(), {}
    matcher.add([greys[start : start + 100_000] for start in range(0, len(greys), 100_000)])  # OpenCV's limit
    for old, image in olds.items():
        found = [match for row in matcher.knnMatch(identity.oriented_thumbnails(image), k=3) for match in row]
        best = sorted(found, key=lambda match: match.distance)[:4]
        nearest[old] = [ids[100_000 * match.imgIdx + match.trainIdx] for match in best]
    return nearest


def _mark_stale_labels(
    project: Project, matches: list[_Match], unknown: Iterable[SampleFile], previous: dict[Hashable, SampleFile]
) -> None:
    """Find the images that were renamed or replaced without their label file, which now describes another image.

    `unknown` are the new files that match no parked sample, and `previous` is the sample that was last at each path.
    All are marked in one transaction, because restoring a sample erases what was at its old path.
    """
    store, paths = project.index.parked, project.index.sources.resolver()
    has_label_file = {source.id for source in project.index.sources.all() if source.format not in PATH_FORMATS}

    def unchanged(file: SampleFile) -> SampleState | None:
        """The file's sample, if its source gives this path the same labels as before."""
        new = store.state(file.id, parked=False) if file.source in has_label_file else None
        if not new or new.source_label in file.path.split("/")[:-1]:  # a class folder is right by definition
            return None
        record, earlier = Record.labelled(*new.source_labels), previous.get(_slot(file))
        if not (record.image_classes or record.shapes or record.mask or record.text) and not (
            earlier and earlier.path == file.path
        ):
            return new  # a new path, for which the label file has no entry
        before = store.state(earlier.id, parked=True) if earlier else None
        return new if before and before.file_labels == new.source_labels else None

    def conflicts(old: SampleState, new: SampleState, source: int) -> bool:
        mask = Record.labelled(*old.source_labels).mask
        if mask and not (mask.areas is not None and Path(paths.absolute(source, mask.path)).is_file()):
            return False  # without its areas, a mask file that was renamed too looks unchanged
        return (old.source_label, _with_mask_of(old.source_annotation, new.source_annotation)) != new.source_labels

    def replaced(file: SampleFile) -> SampleState | None:
        """The file's sample, if it still has the boxes of the image that was at its path."""
        if not (earlier := previous.get(_slot(file))):
            return None
        old, new = store.state(earlier.id, parked=True), store.state(file.id, parked=False)
        looks = [
            *store.appearances([earlier.id], parked=True).values(),
            *store.appearances([file.id], parked=False).values(),
        ]
        if not old or not new or len(looks) < 2 or not Record.labelled(*new.source_labels).shapes:
            return None
        if old.renamed_alone and old.file_labels == new.source_labels:
            return new
        return new if identity.boxes_outdated(old.file_labels[1], new.source_annotation, *looks) else None

    with project.transaction():
        stale, vacated, affected = [], set(), set()
        for parked, file, _ in matches:
            if moved := parked.location != file.location:
                vacated.add(_slot(parked))
            new = unchanged(file) if parked.source == file.source else None
            old = store.state(parked.id, parked=True) if new else None
            if new and old and (moved or old.renamed_alone) and conflicts(old, new, file.source):
                stale.append(file.id)
                affected.add(file.source)
        store.mark_renamed_alone(stale)
        for file in unknown:  # a new image under an old name does not get the labels of the image that had the name
            new = unchanged(file) if file.source in affected and _slot(file) in vacated else None
            if (new := new or replaced(file)) and not new.edited:
                store.restore(None, file.id, new.without_labels())


def _restore(project: Project, matches: Iterable[tuple[int, int, ImageTransform | None]]) -> None:
    """Each match has the ids of a parked sample and of the sample that it replaces."""
    with project.transaction():
        store, journal, renames = project.index.parked, project.index.journal, project.index.labels.renames()
        while_parked = {old: new for old, new in renames.items() if old not in project.classes}
        relabel_edited, relabel = relabeller(project, while_parked), relabeller(project, renames)
        classes = dict.fromkeys(project.classes)
        for parked, sample, transform in matches:
            old, new = store.state(parked, parked=True), store.state(sample, parked=False)
            if not old or not new:  # another process has restored it
                continue
            if transform and transform.orientation > 1:
                _copy_unturned_mask(project, old, new, transform)
            state = _merged(project, old, new, transform)
            labels = relabel_edited((state.label, state.annotation)) if state.edited else relabel(state.source_labels)
            state.label, state.annotation = labels
            classes |= dict.fromkeys(sorted(Record.labelled(*labels).classes))
            store.restore(parked, sample, state)
            _restore_proposals(project, old, state, new, transform)
            if transform:
                for edit, annotation in journal.annotations_of(old.id).items():
                    journal.set_annotation(edit, old.id, transform.annotation(annotation, project.folder))
            if new.edited or new.excluded or new.split_by == "user":
                journal.reassign(sample, state.id)
        if len(classes) > len(project.classes):
            project.update(classes=list(classes))


def _restore_proposals(
    project: Project, old: SampleState, state: SampleState, new: SampleState, transform: ImageTransform | None
) -> None:
    """Pending proposals follow their image, unless it has other labels now."""
    pending = project.index.proposals.take_parked(old.id)
    if (old.edited and not new.edited) or (state.label, state.annotation) == (old.label, old.annotation):
        for proposal in pending:
            if transform and proposal.shape:
                proposal.shape = transform.shape(proposal.shape)
        project.index.proposals.put(pending)


def _copy_unturned_mask(project: Project, old: SampleState, new: SampleState, transform: ImageTransform) -> None:
    """If an image was turned without its mask file, give `old` a copy in the project, which can be turned."""
    mask = Record.labelled(*old.source_labels).mask
    if not mask or mask.painted or new.source_annotation not in (None, old.source_annotation):
        return
    path = project.index.sources.resolver().absolute(project.index.samples.source_of(new.id), mask.path)
    try:
        values, status = masks.stored_values(path, mask.reading == "colours"), Path(path).stat()
    except (OSError, images.ImageError):
        return
    size = values.shape[1], values.shape[0]
    untouched = max(status.st_mtime, status.st_ctime) <= project.index.parked.last_check_time()
    if not same_aspect_ratio(size, transform.before) or (same_aspect_ratio(size, transform.after) and not untouched):
        return
    copy = identity.save_painted(project.folder, values)

    def with_copy(annotation: str | None) -> str | None:
        record = Record.labelled(None, annotation)
        if record.mask and not record.mask.painted:
            record.mask.path, record.mask.painted = copy, True
        return record.annotation()

    old.edited |= new.source_annotation is None  # the file no longer fits, so the source gives no mask
    old.outdated = new.source_annotation
    old.source_annotation, old.annotation = with_copy(old.source_annotation), with_copy(old.annotation)


def _merged(project: Project, old: SampleState, new: SampleState, transform: ImageTransform | None) -> SampleState:
    """The new file's state, with what is known about its image. What the user has just done to the new file stays."""

    def transformed(annotation: str | None) -> str | None:
        return transform.annotation(annotation, project.folder) if transform and annotation else annotation

    def follow(annotation: str | None) -> str | None:
        return transformed(annotation) if new.renamed_alone else _with_mask_of(transformed(annotation), current)

    state = replace(new, id=old.id if old.id > 0 else new.id, excluded=old.excluded or new.excluded)
    earlier, current = old.source_annotation, new.source_annotation
    if new.split_by != "user":
        state.split, state.split_by = old.split, old.split_by
    if old.edited and not new.edited:
        state.edited, state.label, state.annotation = True, old.label, follow(old.annotation)
    if new.renamed_alone:
        state.source_label, state.source_annotation = old.source_label, follow(earlier)
    elif current is not None:
        outdated = None if old.renamed_alone else old.outdated
        stale = transform and any(identity.boxes_unchanged(then, current, transform) for then in (earlier, outdated))
        if (stale or current == outdated) and (kept := follow(earlier)) != current:
            state.source_annotation, state.outdated = kept, current
    return state


def _with_mask_of(annotation: str | None, source_annotation: str | None) -> str | None:
    """The source's mask file may have been renamed together with the image."""
    record, source_mask = Record.labelled(None, annotation), Record.labelled(None, source_annotation).mask
    if record.mask and source_mask and not record.mask.painted:
        record.mask.path = source_mask.path
    return record.annotation()
