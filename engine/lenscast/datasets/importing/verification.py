"""Verifies an import: every new or changed file is decoded once."""

import hashlib
import itertools
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from lenscast.core import images
from lenscast.core.errors import Skipped
from lenscast.core.fingerprints import fingerprint
from lenscast.core.parallel import cores, iterating, ordered_map
from lenscast.core.progress import Progress, silent
from lenscast.datasets.importing.detect_format import PATH_FORMATS
from lenscast.datasets.importing.identity import DIGEST_BYTES, file_digest, thumbnail
from lenscast.datasets.importing.intensity import set_intensity, value_range
from lenscast.datasets.importing.parking import replace_changed, restore_images
from lenscast.datasets.importing.relocation import require_sources
from lenscast.datasets.importing.sources import open_source, probe_source
from lenscast.datasets.importing.store import store_labels_of_changed
from lenscast.datasets.importing.warnings import update_warnings
from lenscast.datasets.parsing.reading import ReadOptions
from lenscast.datasets.splits import assign_splits
from lenscast.labels.task_spec import InputKind
from lenscast.project import Project
from lenscast.project.index.samples import ImageInfo

_CHUNK = 250  # results per commit
_SPOT_CHECKS = 2000  # files that `seems_changed` looks at
_DECODE_SIZE = 64  # a JPEG decodes faster at this size, and still shows all damage

_PendingFile = tuple[int, int, str]  # a sample's id, source and absolute path


def verify_samples(project: Project, progress: Progress = silent) -> None:
    """Leave out damaged files, measure the others, and assign splits. An interrupted check resumes where it stopped."""
    project.reload()
    index, has_images = project.index, project.spec.input != InputKind.TABLE
    if pending := _pending_files(project, progress) if has_images else []:
        index.sources.set_checked(False)
        _decode_all(project, pending, progress)
    elif index.sources.all_checked():
        return
    if has_images:
        restore_images(project, progress)
    progress("Assigning splits", 0, 0)
    set_intensity(project)
    with index.transaction():
        index.splits.apply_source_splits()
    assign_splits(project)
    update_warnings(project)
    with project.transaction():
        index.sources.set_checked(True)


def replace_changed_files(project: Project, progress: Progress, source: int | None = None) -> set[int]:
    """Make a new sample of each file whose bytes have changed, and return the sources of those files.

    This has to happen before any labels are read for them.
    """
    paths, suspects = project.index.sources.resolver(), []
    for done, (sample, its_source, path, stamp, digest) in enumerate(project.index.samples.verified_files(source), 1):
        if (current := _stamp(path := paths.absolute(its_source, path))) != stamp:
            suspects.append((sample, its_source, path, current, digest))
        if not done % 10_000:
            progress("Looking for changed files", done, 0)
    changed, stamps = {}, {}
    with iterating(ordered_map(lambda row: _has_changed(row[2], row[4]), suspects, cores(), 8 * cores())) as results:
        for done, ((sample, its_source, _, current, _), differs) in enumerate(zip(suspects, results, strict=True)):
            progress("Looking for changed files", done, len(suspects))
            if differs:
                changed[sample] = its_source
            else:
                stamps[sample] = current  # a missing file has no stamp, and so is verified again
    if suspects:
        with project.transaction():
            project.index.samples.set_stamps(stamps)
            replace_changed(project, list(changed))
    return set(changed.values())


def seems_changed(project: Project) -> bool:
    """Whether an image has changed on disk. In a large project, only some files are looked at."""
    paths, hashed = project.index.sources.resolver(), 0
    for _, source, path, stamp, digest in project.index.samples.some_verified_files(_SPOT_CHECKS):
        if _stamp(path := paths.absolute(source, path)) not in (stamp, None):
            if _has_changed(path, digest):
                return True
            if (hashed := hashed + 1) > _SPOT_CHECKS // 20:  # the files were copied, and only have new times
                break
    return False


def _stamp(path: str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - twice as fast, and it runs for every file
    except OSError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}"


def _has_changed(path: str, digest: bytes | None) -> bool:
    """Whether the file exists and holds other bytes."""
    return digest is not None and file_digest(path) not in (digest, None)


def _pending_files(project: Project, progress: Progress) -> list[_PendingFile]:
    """The files that are new, changed or missing."""
    require_sources(project)
    changed = replace_changed_files(project, progress)
    paths, files = project.index.sources.resolver(), project.index.samples.files_to_verify()
    for source in changed | {source for _, source, _, unread in files if unread}:  # unread: after an interruption
        _reread_labels(project, source, progress)
    return [(sample, source, paths.absolute(source, path)) for sample, source, path, _ in files]


def _reread_labels(project: Project, source_id: int, progress: Progress) -> None:
    """Label files may have changed together with the images."""
    source, roots, media = project.index.sources.get(source_id), project.index.sources.roots(), project.folder / "media"
    if (
        source.format not in PATH_FORMATS
        and source.origin.exists()
        and not Path(roots[source_id]).is_relative_to(media)
    ):
        choices = replace(ReadOptions(**source.choices), format=source.format)
        detected = probe_source(source.origin, media, choices, [*map(Path, roots.values())], progress)
        store_labels_of_changed(project, source_id, open_source(detected, project.task, media, project.classes))


def _decode(path: str) -> ImageInfo | str:
    """What the file holds, or why it cannot be used."""
    stamp = _stamp(path)
    try:
        header = images.read_header(path)  # first, so that a huge file that is not an image is not read
        data = Path(path).read_bytes()
        pixels = images.read_native(data, _DECODE_SIZE)
    except images.ImageError as error:
        return error.reason
    except OSError as error:
        return str(error.strerror).lower()
    floor, peak = value_range(pixels) if pixels.dtype != np.uint8 else (None, None)
    rgb, size, digest = images.to_rgb(pixels), (header.width, header.height), hashlib.sha256(data).digest()
    return ImageInfo(*size, stamp, digest[:DIGEST_BYTES], fingerprint(rgb, size), thumbnail(rgb), floor, peak)


def _decode_all(project: Project, pending: list[_PendingFile], progress: Progress) -> None:
    with iterating(ordered_map(_decode, (path for _, _, path in pending), cores(), 8 * cores())) as results:
        for start in range(0, len(pending), _CHUNK):
            valid: dict[int, ImageInfo] = {}
            damaged: dict[int, tuple[int, Skipped]] = {}
            for (sample, source, path), result in zip(
                pending[start : start + _CHUNK], itertools.islice(results, _CHUNK), strict=True
            ):
                progress("Checking images", start + len(valid) + len(damaged), len(pending))
                if isinstance(result, str):
                    damaged[sample] = source, Skipped(path, result)
                else:
                    valid[sample] = result
            with project.transaction():
                project.index.samples.set_image_info(valid)
                project.index.sources.add_skipped(damaged.values())
                project.index.parked.park(damaged)
