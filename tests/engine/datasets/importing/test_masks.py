import cv2
import numpy as np
import pytest
from PIL import Image

from lenscast.core.errors import LenscastError
from lenscast.datasets.loading.samples import SampleReader
from support.data_files import picture, reimport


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
    assert [name for name, mask in found.each("mask").items() if not mask] == ["b.jpg", "c.jpg", "d.jpg"]
    assert found.skipped.keys() == {"b.png", "c.png", "lone.png"} and "10 x 30" in found.skipped["b.png"]


def test_a_mask_drawn_before_exif_rotation_is_turned(load, data):
    (exif := Image.Exif())[0x0112] = 6
    picture(data / "images/a.jpg", bands(0, 255), exif=exif)
    sample = load({"masks/a.png": bands(0, 1)}).sample("a.jpg")
    assert (sample.mask == (sample.image[..., 0] > 127)).all()


def marked(*boxes, value=255):
    mask = np.zeros((30, 40), np.uint8)
    for left, top, right, bottom in boxes:
        mask[top:bottom, left:right] = value
    return mask


CRACK, DENT = (10, 10, 14, 14), (5, 5, 25, 25)
BOTH = np.where(marked(CRACK), 1, marked(DENT, value=2))


@pytest.mark.parametrize(
    ("image", "mask", "value"),
    [
        ("images/{0}.jpg", "masks/{1}/{0}.png", 255),
        ("images/{0}.jpg", "masks/{1}/{0}.png", 1),
        ("images/{0}.jpg", "{1}_masks/{0}.jpg", 255),
        ("images/{0}.jpg", "{1}/{0}.png", 255),
        ("images/{0}.jpg", "gt/{1}/{0}_XY.tif", 255),
        ("images/{0}.jpg", "masks/{0}_{1}.png", 255),
        ("images/{0}.jpg", "masks/{1}-{0}.png", 255),
        ("images/{0}.jpg", "masks/{0}/{1}.png", 255),
        ("{0}.jpg", "{0}_{1}_mask.png", 255),
        ("{0}.jpg", "{0}_{1}.png", 255),
    ],
)
def test_an_image_may_have_a_mask_for_each_class(load, image, mask, value):
    boxes = {("a", "crack"): CRACK, ("a", "dent"): DENT, ("b", "dent"): DENT}
    masks = {mask.format(*key): marked(box, value=value) for key, box in boxes.items()}
    found = load(masks | {image.format(name): None for name in "abc"})
    assert (found.classes, found.skipped, found.records["c.jpg"].shapes) == (["background", "crack", "dent"], {}, None)
    assert (found.sample("a.jpg").mask == BOTH).all() and (found.sample("b.jpg").mask == marked(DENT, value=2)).all()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{0}/images/1.jpg", "{0}/masks/{1}/1.png"),
        ("images/{0}/1.jpg", "masks/{0}/{1}/1.png"),
        ("images/{0}/1.jpg", "masks/{1}/{0}/1.png"),
    ],
)
def test_folders_of_masks_for_each_class_may_be_split(load, image, mask):
    boxes = {("train", "crack"): CRACK, ("train", "dent"): DENT, ("val", "crack"): DENT}
    masks = {mask.format(*key): marked(box) for key, box in boxes.items()}
    project = load(masks | {image.format(split): None for split in ("train", "val")}).project
    found = {record.split: SampleReader(project)(record).mask for record in project.index.records()}
    assert (found["train"] == BOTH).all() and (found["val"] == marked(DENT, value=1)).all()


@pytest.mark.parametrize(
    "sheet", ["image,class,mask\na.jpg,crack,x.png\na.jpg,dent,y.png", "image,crack_mask,dent_mask\na.jpg,x.png,y.png"]
)
def test_a_sheet_may_name_a_mask_for_each_class(load, sheet):
    found = load({"images/a.jpg": None, "masks/x.png": marked(CRACK), "masks/y.png": marked(DENT), "all.csv": sheet})
    assert found.classes == ["background", "crack", "dent"] and (found.sample("a.jpg").mask == BOTH).all()


def test_numbered_folders_of_masks_take_the_names_of_the_list(load):
    masks = {"masks/1/a.png": marked(CRACK), "masks/2/a.png": marked(DENT)}
    found = load(masks | {"images/a.jpg": None, "classes.txt": "background\nscratch\nbump"})
    assert found.classes == ["background", "scratch", "bump"] and (found.sample("a.jpg").mask == BOTH).all()


@pytest.mark.parametrize(
    "names",
    [("a.png", "a_mask.png", "a_mask_1.png"), ("a/images/a.png", "a/masks/17.png", "a/masks/4.png")],
)
def test_an_image_may_have_a_mask_for_each_object(load, names):
    boxes = CRACK, (20, 3, 30, 9)
    found = load(dict(zip(names, [None, *map(marked, boxes)], strict=True)))
    assert found.classes == ["background", "foreground"] and found.summary.samples == 1
    assert (found.sample("a.png").mask == marked(*boxes, value=1)).all()


@pytest.mark.parametrize("folders", [("masks/rater1", "masks/rater2"), ("masks", "masks_old")])
def test_versions_of_a_mask_are_not_classes(load, folders):
    masks = {f"{folders[0]}/a.png": marked(DENT), f"{folders[1]}/a.png": marked((5, 5, 25, 22))}
    found = load(masks | {"images/a.jpg": None})
    assert found.classes == ["background", "foreground"] and "has another mask" in found.skipped["a.png"]


def test_a_damaged_mask_of_one_class_does_not_become_background(load):
    masks = {f"masks/{name}/{n}.png": marked(box) for name, box in (("crack", CRACK), ("dent", DENT)) for n in "ab"}
    found = load(masks | {"images/a.jpg": None, "images/b.jpg": None, "masks/dent/b.png": "broken"})
    assert found.records["b.jpg"].shapes is None and found.skipped.keys() == {"b.png"}


@pytest.mark.parametrize("folder", ["masks/{}", "{}_masks"])
def test_a_folder_names_the_class_of_a_mask_of_zeros_and_ones(load, folder):
    masks = {f"{folder.format(label)}/{name}.png": bands(0, 1) for name, label in (("a", "crack"), ("b", "dent"))}
    found = load(masks | {"images/a.jpg": None, "images/b.jpg": None})
    assert found.classes == ["background", "crack", "dent"] and (found.sample("b.jpg").mask == bands(0, 2)).all()


def test_each_folder_of_masks_is_read_with_its_own_list(load):
    masks = {f"{name}/masks/{name}.png": bands(0, 1, 2) for name in "ab"}
    lists = {"a/classes.txt": "background\nbolt\nnut", "b/classes.txt": "background\nnut\nbolt"}
    found = load(masks | lists | {f"{name}/images/{name}.jpg": None for name in "ab"})
    assert (found.sample("a.jpg").mask == bands(0, 1, 2)).all() and (found.sample("b.jpg").mask == bands(0, 2, 1)).all()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.jpg", "masks/task-4{0}-annotation-{0}-by-1-tag-crack-0.png"),
        ("train/raw/{}.jpg", "train/gt/x{}.png"),
        ("{}.jpg", "x{}_mask.png"),
    ],
)
def test_masks_that_pair_with_no_image_are_refused(load, image, mask):
    with pytest.raises(LenscastError, match="pair with no image"):
        load({image.format(n): None for n in range(3)} | {mask.format(n): bands(0, 255) for n in range(3)})


def test_masks_with_other_names_may_be_paired_by_a_list(load):
    found = load({"images/a.jpg": None, "masks/x.png": bands(0, 1), "all.csv": "image,mask\na.jpg,x.png"})
    assert (found.sample("a.jpg").mask == bands(0, 1)).all() and "no image" not in found.warnings


def test_a_few_masks_among_many_images_are_no_class(load):
    found = load({f"images/{n}.jpg": None for n in range(40)} | {"masks/7.png": bands(0, 255)})
    assert (found.summary.task, found.summary.samples) == ("segment", 40)


def test_photographs_in_a_folder_called_mask_are_a_class(load):
    assert load(["mask/a.jpg", "mask/b.jpg", "bare/c.jpg"]).classes == ["bare", "mask"]


def test_masks_of_another_source_that_pair_with_no_image_are_refused(load):
    with pytest.raises(LenscastError, match="pair with no image"):
        load({"images/a.jpg": None, "masks/x.png": bands(0, 255)}, "images", "masks")
