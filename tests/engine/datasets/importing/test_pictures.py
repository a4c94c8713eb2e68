import base64
import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from lenscast.core import image_pages, images
from lenscast.core.images import read_header, read_image
from lenscast.datasets.importing.contents import read_source
from lenscast.datasets.parsing.unpacking import encode_image
from lenscast.project import Project
from support.data_files import coco, noise, voc

# Stored 96 by 64, with a red top left quarter, and shown turned clockwise: by its irot box and by EXIF, as phones do.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAA"
    "AERAAAIAAQAAAAABxQABAAAAAAAAADMAAgAAAAAB+AABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZl"
    "AgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH/"
    "/wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoDCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNj"
    "b2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABgAAAAQAAAABBwaXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEFgQIDBIUA"
    "AAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAF9tZGF0AAAALygBrxmA93yFN//4oYf+a1r/r+C7T//xCSdwtp/lmyAMOf/3wcMcHxX8ssxN9YTA"
    "AAAABkV4aWYAAE1NACoAAAAIAAEBEgADAAAAAQAGAAAAAAAA"
)
RAMP = np.linspace(0, 1, 40)[None].repeat(30, 0)
PETS = dict.fromkeys(["cat/1.jpg", "cat/2.jpg", "dog/3.jpg", "dog/4.jpg"])


def saved(kind, *pages, **options):
    first, *others = (page if isinstance(page, Image.Image) else Image.fromarray(page) for page in pages)
    first.save(file := io.BytesIO(), kind, save_all=bool(others), append_images=others, **options)
    return file.getvalue()


def tiff(*pages):
    return cv2.imencodemulti(".tif", pages, [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1].tobytes()


def test_pictures_from_phones_are_upright(load):
    stored, exif = np.zeros((64, 96, 3), np.uint8), Image.Exif()
    stored[:32, :48, 0], exif[0x0112] = 255, 6
    avif = saved("AVIF", stored, exif=exif)
    found = load(
        {"a/1.HEIC": HEIC, "b/2.avif": avif, "b/heic.jpg": HEIC, "a/cut.heic": HEIC[:-40], "a/cut.avif": avif[:-9]}
    )
    assert found.skipped.keys() == {"cut.heic", "cut.avif"} and len(found.records) == 3
    for name, record in found.records.items():
        assert (record.width, record.height) == (64, 96)
        assert np.abs(found.sample(name).image - np.rot90(stored, -1).astype(int)).mean() < 4


def test_a_heic_with_a_damaged_item_does_not_end_the_process():
    with pytest.raises(images.ImageError, match="damaged"):
        read_image(HEIC.replace(b"Exif", b"E\xf9if", 1))


@pytest.mark.parametrize(
    "labels",
    [
        {"labels/a.txt": "0 .5 .5 .2 .2", "data.yaml": "names: [cat]", "labels.cache": "x"},
        {"a.xml": voc(("cat", 1, 1, 9, 9))},
        {"all.json": coco([{"category_id": 1, "bbox": [1, 1, 9, 9]}], {1: "cat"})},
        {"labels.csv": "file,label\na.jpg,cat"},
        {"list.txt": "images/a.jpg 0", "classes.txt": "cat"},
        {"masks/a.png": (RAMP > 0.5).astype(np.uint8)},
        {},
    ],
    ids=["yolo", "voc", "coco", "csv", "list", "masks", "images"],
)
def test_every_file_is_used_or_clutter_or_named(load, labels):
    strays = {"images/clip.MOV": "video", "old.zip": "archive", "images/b.dng": "Convert", "plan.docx": "no part"}
    clutter = dict.fromkeys(["README.roboflow.txt", "LICENSE", "Thumbs.db"], "x")
    found = load({"images/a.jpg": None} | labels | clutter | dict.fromkeys(strays, "x"))
    assert found.skipped.keys() == {Path(name).name for name in strays} and list(found.records) == ["a.jpg"]
    assert all(word in found.skipped[Path(name).name] for name, word in strays.items())


def test_an_image_that_no_label_names_is_named(load):
    found = load({"a.jpg": None, "b.jpg": None, "all.json": coco([{"category_id": 1, "bbox": [1, 1, 9, 9]}], {1: "c"})})
    assert "b.jpg" in found.skipped.keys() ^ found.records.keys()


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "WEBP", "PNG", "AVIF"])
def test_each_page_is_a_sample_of_its_files_class(load, kind):
    pages = [np.full((32, 40, 3), level, np.uint8) for level in (20, 120, 220)]
    found = load(PETS | {f"cat/x.{kind.lower()}": saved(kind, *pages)})
    names = [f"x_page000{number}.png" for number in (1, 2, 3)]
    assert [found.sample(name).image.mean() for name in names] == pytest.approx([20, 120, 220], abs=3)
    assert (found.summary.samples, {found.records[name].label for name in names}) == (7, {"cat"})
    assert not found.skipped


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(30, 40), (30, 40, 3)])
def test_deep_pages_keep_their_values(load, dtype, shape):
    pages = np.random.default_rng(0).integers(0, 4000, (2, *shape)).astype(dtype)
    found = load({"x.tif": tiff(*pages)})
    for page, record in zip(pages, found.records.values(), strict=True):
        assert (images.read_native(record.path) == (page[..., ::-1] if page.ndim == 3 else page)).all()


def test_thumbnails_pyramids_and_previews_are_no_samples(load):
    full, other = (Image.fromarray(noise(seed, (8, 6))).resize((160, 120)) for seed in (0, 1))
    marked = Image.new("RGB", (16, 16))
    marked.encoderinfo = {"tiffinfo": {254: 1}}
    found = load(
        {
            "pyramid.tif": saved("TIFF", full, full.reduce(2), full.reduce(4)),
            "marked.tif": saved("TIFF", full, marked),
            "phone.jpg": saved("MPO", full, other),
            "two.tif": saved("TIFF", full, other.reduce(2)),
        }
    )
    assert found.records.keys() == {"pyramid.tif", "marked.tif", "phone.jpg", "two_page0001.png", "two_page0002.png"}


def test_a_stack_that_is_cut_or_too_long_says_so(load, monkeypatch):
    monkeypatch.setattr(image_pages, "MAX_PAGES", 4)
    stack = saved("TIFF", *map(noise, range(4)))
    found = load({"cut.tif": stack[: len(stack) * 5 // 8], "long.tif": saved("TIFF", *map(noise, range(5)))})
    assert len(found.records) == 2 and found.skipped.keys() == {"cut.tif, from page 3", "long.tif"}


def test_boxes_belong_to_the_first_page(load):
    found = load({"a.tif": saved("TIFF", noise(0), noise(1)), "a.xml": voc(("cat", 1, 1, 9, 9))})
    assert [bool(shapes) for shapes in found.each("shapes").values()] == [True, False]


def test_pages_of_masks_pair_with_pages_of_images(load):
    masks = [(RAMP > 0.5).astype(np.uint8) * index for index in (0, 1, 2)]
    entries = {"images/a.tif": saved("TIFF", *map(noise, range(3))), "masks/a.tif": saved("TIFF", *masks)}
    found = load(entries)
    assert [found.sample(name).mask.max() for name in sorted(found.records)] == [0, 1, 2] and not found.skipped
    found = load({"images/b.tif": saved("TIFF", noise(8), noise(9)), "masks/b.tif": entries["masks/a.tif"]})
    assert found.skipped == {"b.tif": "it has 3 pages, and its image has 2"}


def test_a_project_with_pages_can_move(load, tmp_path):
    found = load(PETS | {"cat/0.tif": saved("TIFF", noise(0), noise(1))})
    found.project.index.close()
    (tmp_path / "elsewhere").mkdir()
    moved = Project(found.project.folder.rename(tmp_path / "elsewhere/moved"))
    assert [Path(record.path).is_file() for record in moved.index.records()] == [True] * 6


BANDS = [
    (np.uint16, 29300, 29900),
    (np.int16, -900, -300),
    (np.int32, 10**6, 10**6 + 5000),
    (np.float32, 0.002, 0.004),
    (np.float32, 20.5, 23),
    (np.float64, -1, 1),
]


@pytest.mark.parametrize(("dtype", "low", "high"), BANDS)
def test_deep_pictures_keep_their_contrast_and_their_order(load, data, dtype, low, high):
    span = high - low
    cold, warm = ((start + RAMP * span / 2).astype(dtype) for start in (low, low + span / 2))
    assert np.ptp(read_image(tiff(cold))) > 200  # with no range given
    if np.issubdtype(dtype, np.floating):
        cold[3:9, 3:9], cold[20, 20], cold[:, -3:], warm[9, 9] = np.nan, np.inf, -9999, high + 90 * span
    else:
        cold[5, 5], warm[9, 9], cold[:4] = np.iinfo(dtype).max, np.iinfo(dtype).min, 0 if low > 0 else -32768
    found = load({"a/cold.tif": tiff(cold), "b/warm.tif": tiff(warm), "b/blank.tif": tiff(np.zeros((9, 9), dtype))})
    black, white = found.project.config.datasets.intensity
    assert low - span / 5 <= black <= low and high <= white <= high + span / 5
    contents = read_source(data)
    without_project = {Path(record.path).name: contents.sample(record).image for record in contents.records}
    for name, middle in (("cold.tif", 70), ("warm.tif", 185)):
        assert int(found.sample(name).image[15, 20, 0]) == pytest.approx(middle, abs=15)
        assert (without_project[name] == found.sample(name).image).all()


@pytest.mark.parametrize(("dtype", "low", "high"), BANDS)
def test_deep_arrays_keep_their_contrast(load, dtype, low, high):
    np.save(file := io.BytesIO(), np.stack([low + RAMP * (high - low)] * 2).astype(dtype))
    found = load({"x.npy": file.getvalue()})
    assert all(np.ptp(found.sample(name).image) > 200 for name in found.records)


@pytest.mark.parametrize(
    ("dtype", "white", "intensity"),
    [
        *((np.uint16, white, None) for white in (255, 1023, 4095, 16383, 65535)),
        (np.float32, 1, None),
        (np.float32, 255, None),
        (np.uint16, 65535, (0, 4095)),
        (np.uint16, 4095, (0, 1)),
        (np.float32, 1, (0, 4095)),
    ],
)
def test_a_picture_of_another_depth_than_the_models_looks_the_same(dtype, white, intensity):
    expected = noise(0)
    deep = (expected * (white / 255) + (white > 255) / 2).astype(dtype)
    if dtype is np.uint16:
        deep[7, 7] = expected[7, 7] = 65535 * np.ones(3, int)  # a hot pixel
    assert np.abs(read_image(encode_image(deep), intensity) - expected.astype(int)).max() <= 1
    assert read_header(encode_image(deep)).deep


def test_a_range_holds_for_pictures_that_are_only_darker_or_warmer():
    assert read_image((RAMP * 200).astype(np.uint16), (0, 4095)).max() == 12
    assert read_image((RAMP * 200 + 31000).astype(np.uint16), (29300, 29900)).min() == 255


def test_twelve_and_sixteen_bits_in_one_project_are_named(load):
    found = load({f"a/{white}.png": (RAMP * white).astype(np.uint16) for white in (4095, 65535)})
    assert "1 picture will be nearly black, such as a/4095.png" in found.warnings
