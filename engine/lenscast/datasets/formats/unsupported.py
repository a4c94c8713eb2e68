"""Detects formats that Lenscast does not read, so that their images are not imported as unlabelled."""

import re
from collections.abc import Iterator

from lenscast.core.errors import Cancelled, LenscastError
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import suffix_of
from lenscast.datasets.formats.coco.files import coco_files
from lenscast.datasets.formats.voc import is_labelme_xml
from lenscast.datasets.parsing.list_files import list_files, list_kind

_SIGNATURES = {
    ".xml": {},
    ".json": {
        "VGG Image Annotator JSON": r'"_via_|"shape_attributes"',
        "Create ML JSON": r'^\s*\[[^]]*"coordinates"',
        "Datumaro JSON": r'"dm_format_version"|"categories"\s*:\s*\{\s*"label"',
        "Supervisely JSON": r'"classTitle"',
        "Cityscapes": r'"imgHeight"',
    },
    ".txt": {
        "ICDAR text segmentation": r'(?m)^#?(\d+ ){9}".*"$',
        "boxes in pixels, where YOLO has fractions": r"\A\d+( [\d.]+){2}( [1-9]\d+(\.\d*)?){2}(\n|\Z)",
        "KITTI tracking labels": r"(?m)^\d+ -?\d+ [A-Za-z_]+( -?[\d.]+){14}",
    },
}


def unsupported_formats(tree: FileTree) -> dict[str, str]:
    """Return an example file for each unsupported format in the source."""
    return dict(_labels(tree))


def _labels(tree: FileTree) -> Iterator[tuple[str, str]]:
    for group in tree.documents:
        suffix = suffix_of(group[0])
        for path in evenly_spaced(group) if suffix in _SIGNATURES else ():
            head = tree.head(path)
            yield from ((name, path) for name, pattern in _SIGNATURES[suffix].items() if re.search(pattern, head))
            if suffix == ".xml" and "<annotation>" in head and is_labelme_xml(head):
                yield "LabelMe XML (of the MIT web tool, not the labelme app)", path
    try:
        yield from ((found.kind, found.file) for found in tree.once(coco_files) if found.kind.startswith("COCO"))
        yield from (("lists of boxes", file.file) for file in tree.once(list_files) if list_kind(file) == "boxes")
    except Cancelled:
        raise
    except LenscastError:
        pass  # the format whose file it is reports that
