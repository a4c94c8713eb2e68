import cv2
import numpy as np
import pytest
from PIL import Image

from data_files import picture
from lenscast.datasets.importer import reimport
from lenscast.datasets.samples import SampleReader


def bands(*values, size=(40, 30)):
    """Vertical bands of these values, or colours."""
    columns = np.array(values, np.uint8)[np.arange(size[0]) * len(values) // size[0]]
    return np.repeat(columns[None], size[1], axis=0)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/a.jpg", "masks/a.png"),
        ("train/img/a.png", "train/ann/A.PNG"),
        ("images/val/a.tif", "annotations/val/a_mask.tif"),
        ("segmentation/images/a.jpg", "segmentation/labels/a.bmp"),
        ("a.jpg", "a.png"),
        ("a.png", "a_mask.png"),
        ("a.png", "mask-a.png"),
        ("raw/a.jpg", "drawn/a.png"),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png"),
    ],
)
def test_masks_are_found(load, image, mask):
    found = load({image: None, mask: bands(0, 255)})
    assert (found.summary.task, found.summary.samples, found.classes) == ("segment", 1, ["background", "foreground"])
    assert (found.sample(image.rpartition("/")[2]).mask == bands(0, 1)).all()


def test_images_and_masks_may_be_two_sources(load):
    found = load({"images/a.jpg": None, "images/b.jpg": None, "masks/a.png": bands(0, 1)}, "images", "masks")
    assert found.summary.samples == 2 and (found.sample("a.jpg").mask == bands(0, 1)).all()


def test_palette_indices_survive_and_255_is_ignored(load, data):
    mask = Image.fromarray(bands(0, 1, 4, 255))
    mask.putpalette(np.random.default_rng(0).bytes(768))
    picture(data / "images/a.jpg", size=(400, 300))
    found = load({"masks/a.png": mask})
    assert found.classes == ["background", "1", "2", "3", "4"] and "255 means ignore" in found.warnings
    assert (found.sample("a.jpg").mask == bands(0, 1, 4, 255, size=(400, 300))).all()
    assert found.records["a.jpg"].mask.areas == {"1": 300, "4": 300}
    small = SampleReader(found.project)(found.records["a.jpg"], min_side=60)
    assert small.mask.shape == small.image.shape[:2] == (75, 100) and set(np.unique(small.mask)) == {0, 1, 4, 255}


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_soft_edges_invent_no_class(load, suffix):
    found = load({"images/a.jpg": None, f"masks/a.{suffix}": cv2.GaussianBlur(bands(0, 255), (7, 7), 0)})
    assert found.project.details["masks"] == "binary" and "read as binary" in found.warnings
    assert (found.sample("a.jpg").mask == bands(0, 1)).all()


def test_the_reading_can_be_changed_and_then_stays(load):
    found = load({"images/a.jpg": None, "masks/a.png": bands(0, 100, 200, 255)})
    assert found.classes == ["background", "100", "200", "255"]
    for masks in ("binary", None):
        project = reimport(found.project, masks=masks)
        assert (project.classes, project.details["masks"]) == (["background", "foreground"], "binary")
        assert (SampleReader(project)(next(project.index.records())).mask == bands(0, 0, 1, 1)).all()


def test_indices_read_as_binary_are_all_one_class(load):
    found = load({"images/a.jpg": None, "masks/a.png": bands(0, 1, 2, 0)}, masks="binary")
    assert (found.sample("a.jpg").mask == bands(0, 1, 1, 0)).all()


@pytest.mark.parametrize(
    "names",
    [
        {"classes.txt": "background\r\nroad\r\nsky\r\n"},
        {"labels.txt": "road\nsky"},
        {"class_names.txt": "1: road\n2: sky"},
        {"_classes.csv": "Pixel Value, Class\n0, background\n1, road\n2, sky"},
    ],
)
def test_indices_take_names(load, names):
    found = load({"images/a.jpg": None, "masks/a.png": bands(0, 1, 2)} | names)
    assert found.classes == ["background", "road", "sky"] and (found.sample("a.jpg").mask == bands(0, 1, 2)).all()


def test_colours_are_classes(load):
    masks = {"masks/a.png": bands((0, 0, 0), (255, 0, 0), (0, 0, 255), (224, 224, 192)), "masks/b.png": bands(0)}
    found = load({"images/a.jpg": None, "images/b.jpg": None} | masks)
    assert found.classes == ["background", "#0000ff", "#ff0000"] and not found.sample("b.jpg").mask.any()
    found = load(
        {"labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\nrust:255,0,0::\noil:0,0,255::\n"}
    )
    assert found.classes == ["background", "rust", "oil"] and (found.sample("a.jpg").mask == bands(0, 1, 2, 255)).all()
    assert (load(masks="binary").sample("a.jpg").mask == bands(0, 1, 1, 1)).all()


def test_the_folder_names_the_class_of_a_binary_mask(load):
    masks = {"crack/Imgs/a.png": bands(0, 255), "dent/Imgs/b.png": bands(255, 0), "good/Imgs/c.png": bands(0)}
    found = load(masks | {name.replace("png", "jpg"): None for name in masks})
    assert found.classes == ["background", "crack", "dent"] and (found.sample("b.jpg").mask == bands(2, 0)).all()
    assert load(task="classify").each("label") == {"a.jpg": "crack", "b.jpg": "dent", "c.jpg": "good"}


def test_numbered_folders_are_not_classes(load):
    masks = {f"patient_{number}/masks/{number}.png": bands(0, 255) for number in (1, 2)}
    assert load(masks | {name.replace("masks", "images"): None for name in masks}).classes == [
        "background",
        "foreground",
    ]


def test_masks_that_do_not_fit_are_named(load):
    masks = {"a": bands(0, 1), "b": bands(0, 1, size=(10, 30)), "c": "", "lone": bands(0, 1)}
    found = load(
        {f"images/{name}.jpg": None for name in "abcd"} | {f"masks/{name}.png": m for name, m in masks.items()}
    )
    assert found.records.keys() == {"a.jpg", "d.jpg"} and found.records["d.jpg"].mask is None
    assert found.skipped.keys() == {"b.png", "c.png", "lone.png"} and "10 x 30" in found.skipped["b.png"]


def test_a_mask_drawn_before_exif_rotation_is_turned(load, data):
    (exif := Image.Exif())[0x0112] = 6
    picture(data / "images/a.jpg", bands(0, 255), exif=exif)
    sample = load({"masks/a.png": bands(0, 1)}).sample("a.jpg")
    assert (sample.mask == (sample.image[..., 0] > 127)).all()
