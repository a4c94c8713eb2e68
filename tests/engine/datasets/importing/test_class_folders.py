import io
import zipfile

import cv2
import numpy as np
import pytest
from PIL import Image

from lenscast.core import limits
from lenscast.core.errors import LenscastError
from lenscast.datasets.importing.importer import import_data
from support.data_files import Imported, files, noise, picture

PETS = ["cat/1.jpg", "cat/2.jpg", "dog/3.jpg", "dog/4.jpg"]


def zipped(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            if content is None:
                Image.fromarray(noise(name)).save(file := io.BytesIO(), "JPEG")
            archive.writestr(name, file.getvalue() if content is None else content)
    return path


def test_clutter_is_neither_a_class_nor_damage(load):
    clutter = ["__MACOSX/cat/._1.jpg", "cat/._1.jpg", ".DS_Store", "dog/Thumbs.db", "cat/notes.txt"]
    credits = "All images are CC-BY.\n" + "".join(f"{name} CC-BY by someone - https://a.example/\n" for name in PETS)
    others = {".ipynb_checkpoints/1.jpg": None, "LICENSE.txt": credits, "sources.txt": credits}
    found = load(dict.fromkeys(PETS) | dict.fromkeys(clutter, "x") | others)
    assert (found.kind, found.classes, found.skipped, found.warnings) == (
        ("folders", "classify"),
        ["cat", "dog"],
        {},
        "",
    )
    assert found.each("label") == {"1.jpg": "cat", "2.jpg": "cat", "3.jpg": "dog", "4.jpg": "dog"}


def test_damaged_files_are_named_and_left_out(load, data):
    whole = picture(data / "cat/cut.jpg", size=(200, 200)).read_bytes()
    bad = {"cat/cut.jpg": whole[: len(whole) // 2], "cat/empty.png": "", "dog/page.jpg": "<html>", "dog/x.heic": "x"}
    found = load(dict.fromkeys(PETS) | bad)
    assert found.summary.samples == 4
    assert found.skipped.keys() == {"cut.jpg", "empty.png", "page.jpg", "x.heic"}
    assert "cut short" in found.skipped["cut.jpg"] and "empty" in found.skipped["empty.png"]


def test_given_splits_are_honoured_and_classes_match_by_name(load):
    found = load(["train/10/a.jpg", "train/2/b.jpg", "train/Rare/c.jpg", "valid/2/d.jpg", "test/rare/e.jpg"])
    assert found.classes == ["2", "10", "Rare"]
    assert found.each("split") == {
        "a.jpg": "train",
        "b.jpg": "train",
        "c.jpg": "train",
        "d.jpg": "val",
        "e.jpg": "test",
    }
    assert found.sample("d.jpg").label == 0 and found.sample("e.jpg").label == 2


@pytest.mark.parametrize("names", [("car", "train"), ("invalid", "valid"), ("mask", "no_mask"), ("label", "plain")])
def test_classes_may_have_the_names_of_other_things(load, names):
    found = load([f"{name}/{number}.png" for name in names for number in range(3)])
    assert (found.kind, found.classes, found.summary.samples) == (("folders", "classify"), list(names), 6)


def test_single_letters_keep_their_case(load, data):
    files(data, {"list.txt": "1.jpg a\n2.jpg A\n3.jpg a\n4.jpg A\n"})
    assert load(["1.jpg", "2.jpg", "3.jpg", "4.jpg"]).classes == ["A", "a"]


def test_lists_beside_class_folders_give_the_splits(load):
    found = load(dict.fromkeys(PETS) | {"train.txt": "cat/1.jpg\ndog/3.jpg", "val.txt": "cat/2.jpg\ndog/4.jpg"})
    assert found.each("split") == {"1.jpg": "train", "2.jpg": "val", "3.jpg": "train", "4.jpg": "val"}


def test_one_picture_in_every_format_is_not_a_set_of_masks(load):
    flat = np.full((30, 40, 3), (200, 40, 40), np.uint8)
    found = load({f"{name}/x.{suffix}": flat for name in "ab" for suffix in ("jpg", "png", "bmp", "tif", "webp")})
    assert (found.kind, found.summary.samples) == (("folders", "classify"), 10)


def test_copies_in_two_classes_are_reported_and_stay_in_one_split(load):
    same = noise(1)
    others = [f"{name}/{name}{number}.png" for name in "ab" for number in range(9)]
    found = load(dict.fromkeys(others) | {"a/one.png": same, "b/two.png": same})
    assert "more than one class" in found.warnings
    assert found.records["one.png"].split == found.records["two.png"].split


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_camera_data_in_16_bit_files_gets_one_range(load, data, bits):
    top = 2**bits - 1
    for name, level in (("a/dim.png", top // 4), ("b/bright.tif", top)):
        (data / name).parent.mkdir(parents=True)
        (data / name).write_bytes(cv2.imencode(name[-4:], np.full((8, 8), level, np.uint16))[1].tobytes())
    found = load()
    assert found.project.config.datasets.intensity == (0, top) and f"{top} as white" in found.warnings
    assert (found.sample("dim.png").image.max(), found.sample("bright.tif").image.max()) == (64, 255)
    found.project.configure({"datasets.intensity": [0, top // 4]})
    assert Imported(data, found.project.folder).sample("dim.png").image.max() == 255


def test_an_empty_folder_leaves_no_project(tmp_path, data):
    data.mkdir()
    with pytest.raises(LenscastError, match="is empty"):
        import_data(data, tmp_path / "deep/project")
    assert not (tmp_path / "deep").exists()


def test_a_folder_of_damaged_files_leaves_no_project(load, tmp_path):
    with pytest.raises(LenscastError, match=r"no sample that can be used.*a\.jpg: the file is empty"):
        load({"cat/a.jpg": ""})
    assert not (tmp_path / "project0").exists()


def test_a_single_class_and_no_class_say_what_to_do(load):
    assert "only one class, 'cat'" in load(PETS[:2]).warnings
    found = load((), "cat")
    assert found.kind == ("images", "classify") and "No image has a label" in found.warnings


def test_links_are_followed_but_not_in_circles(load, data, tmp_path):
    files(tmp_path / "elsewhere", ["5.jpg"])
    files(data, PETS)
    (data / "bird").symlink_to(tmp_path / "elsewhere")
    (data / "cat/again").symlink_to(data)
    assert load().summary.samples == 5


def test_a_zip_is_like_its_folder_and_is_no_longer_needed(tmp_path):
    archive = zipped(tmp_path / "pets.zip", {f"pets/{name}": None for name in PETS} | {"__MACOSX/pets/._x.jpg": "x"})
    found = Imported(archive, tmp_path / "project")
    archive.unlink()
    assert found.classes == ["cat", "dog"] and found.sample("3.jpg").image.shape == (30, 40, 3)


def test_names_in_a_zip_are_utf_8_even_if_it_does_not_say_so(tmp_path):
    archive = zipped(tmp_path / "pets.zip", dict.fromkeys(["b@@r/1.jpg", "dog/2.jpg"]))
    packed = archive.read_bytes()
    archive.write_bytes(packed.replace(b"b@@r/", "bär/".encode()))
    assert Imported(archive, tmp_path / "project").classes == ["bär", "dog"]
    archive.write_bytes(packed.replace(b"b@@r/", "bäär/".encode("cp437")))
    with pytest.raises(LenscastError, match="not UTF-8"):
        import_data(archive, tmp_path / "project")


@pytest.mark.parametrize("name", ["../out.jpg", "a/../../out.jpg", "..\\out.jpg", "{tmp}/out.jpg", "C:/out.jpg"])
def test_a_zip_that_escapes_is_refused_whole(tmp_path, name):
    archive = zipped(tmp_path / "bad.zip", dict.fromkeys([*PETS, name.format(tmp=tmp_path)]))
    with pytest.raises(LenscastError, match="outside its folder"):
        import_data(archive, tmp_path / "project")
    assert list(tmp_path.iterdir()) == [archive]


def test_a_zip_that_went_bad_costs_the_project_nothing(tmp_path):
    archive = zipped(tmp_path / "pets.zip", dict.fromkeys(PETS))
    found = Imported(archive, tmp_path / "project")
    archive.write_bytes(archive.read_bytes()[:900])
    with pytest.raises(LenscastError, match="cut short"):
        import_data(archive, tmp_path / "project")
    assert found.sample("1.jpg").label == 0


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("FILES", 3, "more than 3 files"), ("NESTING", 1, "nested"), ("UNPACKED_BYTES", 100, "the limit is")],
)
def test_a_zip_past_a_limit_is_refused(tmp_path, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(LenscastError, match=message):
        import_data(zipped(tmp_path / "pets.zip", dict.fromkeys(PETS)), tmp_path / "project")


def test_a_zip_that_would_swell_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RATIO_FROM", 2**20)
    with pytest.raises(LenscastError, match="would grow"):
        import_data(zipped(tmp_path / "big.zip", {"a/1.jpg": bytes(2**24)}), tmp_path / "project")


def test_an_image_past_the_pixel_limit_is_skipped_undecoded(load):
    found = load(dict.fromkeys(PETS) | {"cat/huge.pgm": b"P5 20000 20000 255 "})
    assert "150,000,000 pixels" in found.skipped["huge.pgm"]


def test_splits_with_longer_names_beside_a_folder_to_predict(load):
    folders = {"seg_train/seg_train": PETS[::2], "seg_test/seg_test": PETS[1::2], "seg_pred/seg_pred": ["5.jpg"]}
    found = load([f"{folder}/{name}" for folder, names in folders.items() for name in names])
    assert (found.classes, found.records["2.jpg"].split, found.records["5.jpg"].label) == (["cat", "dog"], "test", None)


@pytest.mark.parametrize(("head", "row"), [("file,author,day", "{},Ann,Monday"), ("file,bytes", "{},10{}")])
def test_a_sheet_that_only_describes_the_images_does_not_label_them(load, head, row):
    sheet = "\n".join([head, *map(row.format, PETS, range(4))])
    found = load(dict.fromkeys(PETS) | {"about.csv": sheet})
    assert found.kind == ("folders", "classify") and "--target" in found.warnings


def test_a_broken_label_file_beside_class_folders_names_the_way_out(load):
    with pytest.raises(LenscastError, match=r"not valid JSON.*--format folders"):
        load(dict.fromkeys(PETS) | {"x.json": '{"images": ['})
    assert load(format="folders").classes == ["cat", "dog"]


def test_a_project_is_no_source(load, tmp_path):
    with pytest.raises(LenscastError, match="is a Lenscast project"):
        import_data(load(PETS).project.folder, tmp_path / "other")


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_bad_member_of_a_zip_costs_only_itself(tmp_path, compression):
    long = "x" * 300 + ".jpg"
    archive = zipped(tmp_path / "pets.zip", dict.fromkeys([*PETS, long]), compression)
    packed = archive.read_bytes()
    archive.write_bytes(packed[:100] + bytes(20) + packed[120:])
    found = Imported(archive, tmp_path / "project")
    assert (found.summary.samples, found.skipped.keys()) == (3, {"1.jpg", long})
