"""A tiny bundle that finds lines and reads them, and projects of the pages that it can read."""

from PIL import Image, ImageDraw, ImageFont

from lenscast.labels.records import Record, Shape
from lenscast.runtime.bundle import Bundle, checksum, write_manifest
from support import tiny_bundles as tiny
from support.drawn_projects import make_project


def reading_bundle(folder):
    manifest, recognizer = Bundle(tiny.line_finder(folder)).manifest, tiny.line_reader(folder / "recognizer")
    manifest.recognizer = recognizer.name
    manifest.checksums["recognizer/bundle.json"] = checksum(recognizer / "bundle.json")
    write_manifest(folder, manifest)
    return folder


def line(letters, row, **given):
    """The label of a line that `tiny_bundles.page` draws in this row."""
    left, top, right, bottom = box = [16, 16 + 32 * row, 24 + 16 * len(letters), 32 + 32 * row]
    return Shape("text", box, [[left, top, right, top, right, bottom, left, bottom]], **{"text": letters} | given)


def page_project(folder, pages):
    """Each page is the texts that it shows, and its labels. All are in the validation split."""
    records = [Record(f"{number}.png", split="val", shapes=shapes) for number, (_, shapes) in enumerate(pages)]
    pictures = {record.path: tiny.page(texts) for record, (texts, _) in zip(records, pages, strict=True)}
    records.append(Record("train.png", split="train", shapes=[]))  # or the splits would be made anew
    return make_project(folder, records, "text-detect", ["text"], pictures)


def draw_signs(folder, signs, size=(240, 240)):
    """An unlabelled picture for each list of lines, in print that a real reader can read."""
    folder.mkdir(parents=True)
    for number, texts in enumerate(signs):
        picture = Image.new("RGB", size, (230, 230, 225))
        for row, text in enumerate(texts):
            ImageDraw.Draw(picture).text((30, 12 + 90 * row), text, "black", ImageFont.load_default(32))
        picture.save(folder / f"{number}.png")
    return folder
