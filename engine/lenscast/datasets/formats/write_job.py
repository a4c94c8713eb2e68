"""Gives the writers uniquely named images, and collects warnings about what a format cannot hold."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from lenscast.core import images
from lenscast.core.filenames import safe_name
from lenscast.core.progress import Progress
from lenscast.datasets.parsing.mask_legends import INDEX_MASK_COMMENT, voc_colour
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.datasets.parsing.unpacking import encode_image, encoded_suffix
from lenscast.labels import masks
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import as_rotated
from lenscast.labels.task_spec import TASKS, LabelKind
from lenscast.project import Project

UNLABELLED_SPLIT = "unlabelled"  # stands for the split of samples that have no labels

_PALETTE = b"".join(voc_colour(index).to_bytes(3) for index in range(256))
_COMMON_SUFFIXES = (".jpg", ".png", ".bmp", ".tif", ".webp", ".gif", ".pgm", ".ppm")  # others, such as HEIC, become PNG
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # XML has no way to write them
_PARTS = {"polygons": "polygons", "rle": "masks", "points": "keypoints", "text": "texts", "attributes": "attributes"}


class OutputImage(NamedTuple):
    record: Record
    split: str
    stem: str  # unique within the output
    name: str  # the stem with the image's suffix
    data: bytes  # the image file


class WriteJob:
    def __init__(self, project: Project, folder: Path, progress: Progress) -> None:
        self.project, self.folder, self.progress = project, folder, progress
        self.label_kind, self.classes = TASKS[project.task].label, project.classes
        self.numbers = {name: number for number, name in enumerate(self.classes)}
        self.written = 0
        self._notes = ReadNotes(folder)

    def items(self, unlabelled: bool = True, plain: bool = False) -> Iterator[OutputImage]:
        """Yield each sample with its image file. `plain` converts images that are not JPEG or PNG."""
        total, stems = self.project.index.count(), set[str]()
        for done, record in enumerate(self.project.index.records()):
            self.progress("Writing samples", done, total)
            path = Path(record.path)
            labelled = record.label is not None or record.annotation() is not None
            if not (labelled or unlabelled):
                self.warn_of_loss("Images without labels, left out", path.name)
                continue
            # In a list, the name would seem to end at an image's suffix within it.
            stem = images.SUFFIX.sub(lambda found: f"_{found[0][1:]}", path.stem[:100])
            stem = safe_name(" ".join(stem.split())).replace("#", "%23")
            while stem.casefold() in stems:
                stem = f"{stem}-{done}"
            stems.add(stem.casefold())
            try:
                suffix, data = self._image(record, path, plain)
            except images.ImageError as error:
                self.warn_of_loss("Images that can no longer be read, left out", f"{path}: {error.reason}")
                continue
            self.written += 1
            yield OutputImage(
                record, (record.split or "train") if labelled else UNLABELLED_SPLIT, stem, stem + suffix, data
            )

    def save(self, path: str, content: bytes | str) -> str:
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def save_lines(self, path: str, lines: Iterable[str]) -> None:
        self.save(path, "".join(f"{line}\n" for line in lines))

    def save_classes(self, classes: list[str] | None = None) -> None:
        """Write `classes.txt`, with indices if part of a name could be mistaken for a number or a colour."""
        classes = classes or self.classes
        plain = all(name[0].isalpha() and not any(mark in name for mark in ":,;\t") for name in classes)
        quoted = ('"{}"'.format(name.replace('"', '""')) if re.search('[":,;]', name) else name for name in classes)
        numbered = (f"{number} {name}" for number, name in enumerate(quoted))
        self.save_lines("classes.txt", classes if plain or len(classes) == 1 else numbered)

    def shapes(self, record: Record) -> list[Shape]:
        """Return a record's objects as the task sees them, so that an outline is written as its rotated box."""
        if self.label_kind == LabelKind.ROTATED_BOXES:
            return [as_rotated(shape, record.width, record.height) for shape in record.shapes or ()]
        return record.shapes or []

    def mask(self, record: Record) -> NDArray[np.uint8] | None:
        return masks.class_mask(record, self.numbers)

    def mask_png(self, record: Record, palette: bool) -> bytes | None:
        """Encode a record's class indices as PNG, with Pascal VOC's colours if `palette` is set."""
        return None if (mask := self.mask(record)) is None else encode_mask(mask, INDEX_MASK_COMMENT, palette)

    def warn_of_loss(self, what: str, example: str) -> None:
        self._notes.tally(what, example)

    def warn_of_unsupported(self, item: OutputImage, shape: Shape, *held: str) -> None:
        """Warn about the parts of an object other than those that the format can hold."""
        for part, words in _PARTS.items():
            if part not in held and getattr(shape, part):
                self.warn_of_loss(f"Objects whose {words} this format cannot hold", item.name)

    def warnings(self) -> list[str]:
        return self._notes.sentences()

    def _image(self, record: Record, path: Path, plain: bool) -> tuple[str, bytes]:
        header = images.read_header(path)
        record.width, record.height = header.width, header.height
        data = path.read_bytes()
        suffix = encoded_suffix(data) or path.suffix.lower().replace("tiff", "tif")
        # Many tools ignore EXIF, and would put the labels beside their objects.
        turned = header.orientation > 1 and (plain or record.shapes is not None or record.mask)
        if not turned and suffix in ((".jpg", ".png") if plain else _COMMON_SUFFIXES):
            return suffix, data
        pixels = images.read_native(data)
        if pixels.dtype not in (np.uint8, np.uint16):
            pixels = images.to_rgb(pixels, self.project.config.datasets.intensity)
        return ".png", encode_image(pixels)


def encode_mask(mask: NDArray[Any], comment: str, palette: bool) -> bytes:
    image, file = Image.fromarray(mask), io.BytesIO()
    if palette:
        image.putpalette(_PALETTE)
    text = PngInfo()
    text.add_text("Comment", comment)
    image.save(file, "PNG", pnginfo=text)
    return file.getvalue()


def xml_text(text: str) -> str:
    return _CONTROL.sub("", text)


def compact_number(value: float) -> int | float:
    return int(value) if value == int(value) else round(value, 6)
