"""Fetches published weights into a folder, to be carried to a computer without a network."""

import shutil
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from lenscast.backbones import ppocr_files
from lenscast.backbones.catalog import CATALOG
from lenscast.backbones.download import REVISIONS, WEIGHTS_FILE, DownloadError, download, place_in
from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress, silent


def fetch_weights(folder: str | PathLike[str], names: Sequence[str] = (), *, progress: Progress = silent) -> list[Path]:
    """Copy weights into `folder`, and return the files.

    A name is a backbone's or a repository's on Hugging Face. Without names, it takes all whose revision is pinned. If
    some cannot be downloaded, the others are still copied, and then the error names them.
    """
    copied, failed, root = [], [], Path(folder).expanduser().resolve()
    for source in [*map(_repository, names)] or REVISIONS:
        try:
            for file in ppocr_files.FILES.get(source, (WEIGHTS_FILE,)):
                fetched, place = download(source, progress, file), place_in(root, source, file)
                place.parent.mkdir(parents=True, exist_ok=True)
                with storage.atomic_file(place) as staged:
                    shutil.copyfile(fetched, staged)
                copied.append(place)
        except DownloadError:
            failed.append(source)
    if failed:
        others = f" The others are in {root}." if copied else ""
        raise DownloadError(f"These could not be downloaded: {', '.join(failed)}. Check the network.{others}")
    return copied


def _repository(name: str) -> str:
    if name in CATALOG:
        return CATALOG[name].source
    owner, _, model = name.partition("/")
    if not all(part[:1].isalnum() and not set(part) & set("/\\:") for part in (owner, model)):
        raise LenscastError(f"'{name}' is neither a backbone nor a repository such as timm/resnet18.a1_in1k.")
    return name
