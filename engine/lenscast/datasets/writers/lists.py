"""A list for each split: `path number`, `image mask`, or after a tab a text or PaddleOCR's polygons."""

import json
from collections import defaultdict

from lenscast.datasets.formats.icdar import UNREADABLE
from lenscast.datasets.writers.job import UNLABELLED, Item, Job, compact
from lenscast.labels import masks


def write(job: Job) -> None:
    lists = defaultdict(list)
    value = {"classify": _number, "segment": _mask, "text-detect": _polygons, "text-recognize": _text}[job.task]
    for item in job.items(unlabelled=job.task != "text-detect"):
        path = job.save(f"images/{item.name}", item.data)
        lists[item.split].append(path if item.split == UNLABELLED else path + value(job, item))
    for split, lines in lists.items():
        job.save_lines(f"{split}_text.txt" if job.task == "text-recognize" else f"{split}.txt", lines)
    if job.task in ("classify", "segment"):
        job.save_classes()


def _number(job: Job, item: Item) -> str:
    return f" {job.numbers[item.record.label or '']}"


def _mask(job: Job, item: Item) -> str:
    return " " + job.save(f"masks/{item.stem}.png", job.mask_png(item.record, palette=True) or b"")


def _text(job: Job, item: Item) -> str:
    text = " ".join((item.record.text or "").splitlines())
    if text != item.record.text:
        job.lose("Texts of several lines, joined into one", item.name)
    # Quoted, as a spreadsheet would, only where the text would otherwise be read as something else.
    quoted = text != text.strip() or text[:1] == text[-1:] == '"'
    return '\t"' + text.replace('"', '""') + '"' if quoted else f"\t{text}"


def _polygons(job: Job, item: Item) -> str:
    entries = []
    for shape in item.record.shapes or ():
        job.keep_only(item, shape, "polygons", "rle", "text")
        outlines = masks.polygons_of(shape, item.record.width, item.record.height)
        if len(outlines) != 1:  # a line has one polygon
            job.lose("Lines in several pieces, written as the box around them", item.name)
            outlines = [masks.corners(shape.box)]
        outline = list(map(compact, outlines[0]))
        if shape.text in ("*", UNREADABLE) and not shape.ignore:
            job.lose(f"Lines that read * or {UNREADABLE}, which PaddleOCR ignores", item.name)
        text = shape.text or (UNREADABLE if shape.ignore else "")
        entry = {"transcription": text, "points": list(zip(outline[::2], outline[1::2], strict=True))}
        entries.append(entry | {"difficult": True} if shape.ignore and shape.text else entry)
    return "\t" + json.dumps(entries, ensure_ascii=False)
