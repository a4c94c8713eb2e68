"""Text lists with `path labels`, `path text` or `image mask` on each line. Text lines are as PaddleOCR's."""

import json
from collections import defaultdict
from collections.abc import Iterator

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import name_of
from lenscast.datasets.formats.icdar import ILLEGIBLE
from lenscast.datasets.formats.write_job import UNLABELLED_SPLIT, OutputImage, WriteJob, compact_number
from lenscast.datasets.parsing.folder_names import split_of
from lenscast.datasets.parsing.list_files import detect_lists, list_files, list_kind, parse_list
from lenscast.datasets.parsing.reading import FormatCandidate, ReadOptions
from lenscast.datasets.parsing.value_labels import TEXT_LIST_ENDING
from lenscast.labels import masks
from lenscast.labels.task_spec import LabelKind


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    files = tree.once(list_files)
    if choices.format and not files:  # the names have no suffixes, so nothing showed that these are lists
        files = [parse_list(tree, path) for path in tree.paths if tree.only or split_of(name_of(path))]
    elif not choices.format:
        files = [file for file in files if not file.quoted]
    yield from detect_lists("list", tree, choices, [file for file in files if list_kind(file) == "values"])


def write(job: WriteJob) -> None:
    lists = defaultdict(list)
    value = {
        LabelKind.CLASS: _class_field,
        LabelKind.LABELS: _labels_field,
        LabelKind.MASK: _mask_field,
        LabelKind.TEXT_LINES: _polygons_field,
        LabelKind.TEXT: _text_field,
    }[job.label_kind]
    for item in job.items(unlabelled=job.label_kind != LabelKind.TEXT_LINES):
        path = job.save(f"images/{item.name}", item.data)
        lists[item.split].append(path if item.split == UNLABELLED_SPLIT else path + value(job, item))
    for split, lines in lists.items():
        job.save_lines(split + TEXT_LIST_ENDING if job.label_kind == LabelKind.TEXT else f"{split}.txt", lines)
    if job.label_kind in (LabelKind.CLASS, LabelKind.LABELS, LabelKind.MASK):
        job.save_classes()


def _class_field(job: WriteJob, item: OutputImage) -> str:
    return f" {job.numbers[item.record.label or '']}"


def _labels_field(job: WriteJob, item: OutputImage) -> str:
    """A digit for each class, as PaddleClas reads it."""
    return "\t" + ",".join(str(int(name in item.record.image_classes)) for name in job.classes)


def _mask_field(job: WriteJob, item: OutputImage) -> str:
    return " " + job.save(f"masks/{item.stem}.png", job.mask_png(item.record, palette=True) or b"")


def _text_field(job: WriteJob, item: OutputImage) -> str:
    text = " ".join((item.record.text or "").splitlines())
    if text != item.record.text:
        job.warn_of_loss("Texts of several lines, joined into one", item.name)
    # Quoted, as a spreadsheet would, only where the text would otherwise be read as something else.
    quoted = text != text.strip() or text[:1] == text[-1:] == '"'
    return '\t"' + text.replace('"', '""') + '"' if quoted else f"\t{text}"


def _polygons_field(job: WriteJob, item: OutputImage) -> str:
    entries = []
    for shape in item.record.shapes or ():
        job.warn_of_unsupported(item, shape, "polygons", "rle", "text")
        outlines = masks.polygons_of(shape, item.record.width, item.record.height)
        if len(outlines) != 1:  # a line has one polygon
            job.warn_of_loss("Lines in several pieces, written as the box around them", item.name)
            outlines = [masks.box_polygon(shape.box)]
        outline = list(map(compact_number, outlines[0]))
        if shape.text in ("*", ILLEGIBLE) and not shape.ignore:
            job.warn_of_loss(f"Lines that read * or {ILLEGIBLE}, which PaddleOCR ignores", item.name)
        text = shape.text or (ILLEGIBLE if shape.ignore else "")
        entry = {"transcription": text, "points": list(zip(outline[::2], outline[1::2], strict=True))}
        entries.append(entry | {"difficult": True} if shape.ignore and shape.text else entry)
    return "\t" + json.dumps(entries, ensure_ascii=False)
