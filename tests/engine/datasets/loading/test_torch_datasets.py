import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.transforms import v2

from lenscast import Config, LenscastError, datasets, deepvac, import_data
from lenscast.aug import Chain, Composer
from lenscast.datasets import FileLineDataset, FolderDataset, ProjectDataset, TableDataset, VocDataset
from lenscast.datasets.formats import FORMATS
from lenscast.datasets.tfrecord import encode_example, write_records
from support.data_files import coco, files, noise, voc

RED = np.full((30, 40, 3), (255, 0, 0), np.uint8)
BLOCK = np.zeros((30, 40), np.uint8)
BLOCK[5:15, 2:10] = 1
PICTURES = {"a.png": RED, "b.png": noise(0)}


def batch(dataset, **options):
    return next(iter(DataLoader(dataset, batch_size=len(dataset), **options)))


def configured(name, **settings):
    config = Config()
    getattr(config.datasets, name).update(settings)
    return config


def listed(folder, text, config=None, kind=FileLineDataset, **options):
    return kind(config, files(folder, PICTURES | {"list.txt": text}) / "list.txt", **options)


def test_every_format_has_a_dataset():
    formats = {getattr(getattr(datasets, name), "format", None) for name in datasets.__all__}
    assert formats - {None} | {"list"} == set(FORMATS) - {"predictions"}  # which holds no labels


def test_readers_load_no_torch():
    code = "import sys, lenscast.datasets.importing.importer; from lenscast.datasets.formats import *"
    subprocess.run(
        [sys.executable, "-c", f"{code}; [FORMATS[f] for f in FORMATS]; assert 'torch' not in sys.modules"], check=True
    )


@pytest.mark.parametrize("workers", [0, 1])
def test_a_list_gives_each_line_with_its_own_number_as_long(tmp_path, workers):
    images, labels = batch(listed(tmp_path, "b.png 7\na.png 2\nb.png 7\n"), num_workers=workers)
    assert (labels.dtype, labels.tolist()) == (torch.long, [7, 2, 7])
    assert (images.dtype, images.shape, images[1, :, 0, 0].tolist()) == (torch.float32, (3, 3, 30, 40), [1, 0, 0])


def test_the_prefix_wins_over_images_beside_the_list(tmp_path):
    files(tmp_path, {"root/x/a b.png": RED, "lists/x/a b.png": None, "lists/train.lst": "x/a b.png#1\n"})
    image, label = FileLineDataset(Config(), tmp_path / "lists/train.lst", "#", tmp_path / "root")[0]
    assert (image[0].min(), label) == (1, 1)


def test_given_classes_number_a_split_that_lacks_one(tmp_path):
    assert listed(tmp_path, "a.png dog\n", classes=["cat", "dog"])[0][1] == 1
    assert listed(tmp_path, "a.png 1\n", classes=["cat", "dog"]).records[0].label == "dog"
    assert FolderDataset(None, files(tmp_path / "val", ["b/1.png", "c/1.png"]), classes=list("abc"))[0][1] == 1


def test_lists_of_texts_and_masks_and_pairs_of_lists(tmp_path):
    assert batch(listed(tmp_path, "a.png no entry\nb.png 007\n", task="text-recognize"))[1] == ("no entry", "007")
    assert listed(tmp_path, "".join(f"a.png word{n}\n" for n in range(20)))[3][1] == "word3"
    files(tmp_path, {"m/a.png": BLOCK * 2, "x_img.txt": "a.png\nb.png", "x_label.txt": "3\n1"})
    mask = listed(tmp_path, "a.png m/a.png\n")[0][1]
    assert mask.dtype == torch.long and np.array_equal(mask, BLOCK * 2)
    assert batch(FileLineDataset(None, tmp_path / "x_img.txt"))[1].tolist() == [3, 1]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("a.png 0\nc.png 1", {}, r"line 2: .*c\.png does not exist"),
        ("a.png 0\nb.png", {}, "line 2 has no label"),
        ("\n", {}, "lists no images"),
        ("a.png cat", {"classes": ["dog"]}, "the class 'cat'"),
        ("a.png 0", {"task": "detect"}, "not for detect"),
    ],
)
def test_a_wrong_list_is_named(tmp_path, text, options, words):
    with pytest.raises(LenscastError, match=words):
        listed(tmp_path, text, **options)


def test_transform_comes_before_composer_under_the_name_of_the_subclass(tmp_path):
    class Mine(FileLineDataset):
        def read(self, index):
            sample = super().read(index)
            return replace(sample, image=sample.image[:10])

        def target(self, sample, index):
            return super().target(sample, index) + 100

    config = configured("Mine", transform=transforms.Pad(5), composer=[Chain("Flip"), v2.Resize((40, 100))])
    config.datasets.FileLineDataset.transform = transforms.Grayscale()
    image, label = listed(tmp_path, "a.png 1", config, Mine)[0]
    assert (image.shape, label, image[0, 8, 50], image[0, 11, 50]) == ((3, 40, 100), 101, 0, 1)


def test_a_composer_in_opencv_order_keeps_red_red(tmp_path):
    class Look(deepvac.CvAugBase):
        def forward(self, img):
            assert img[0, 0].tolist() == [0, 0, 255]

    config = configured("FileLineDataset", composer=[Look(), transforms.ToTensor()])
    assert listed(tmp_path, "a.png 0", config)[0][0][:, 0, 0].tolist() == [1, 0, 0]


def test_a_transform_that_cannot_be_called_is_named(tmp_path):
    with pytest.raises(LenscastError, match="not 'Flip'"):
        listed(tmp_path, "a.png 0", configured("FileLineDataset", composer="Flip"))[0]


@pytest.mark.parametrize("flip", [v2.RandomHorizontalFlip(1), Composer().add("flip", "Flip")])
def test_boxes_and_masks_follow_the_pixels(tmp_path, flip):
    steps = v2.Compose([flip, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([1] * 3, [1] * 3)])
    files(tmp_path / "voc", PICTURES | {"a.xml": voc(("cat", 3, 6, 10, 15)), "b.xml": voc()})
    images, objects = batch(VocDataset(configured("VocDataset", transform=steps), tmp_path / "voc"))
    assert images[0, :, 0, 0].tolist() == [0, -1, -1]
    assert [each["boxes"].tolist() for each in objects] == [[[30, 5, 38, 15]], []]
    assert objects[0]["labels"].dtype == torch.long
    files(tmp_path / "masks", {"images/a.png": None, "masks/a.png": BLOCK})
    mask = datasets.MaskDataset(configured("MaskDataset", transform=steps), tmp_path / "masks")[0][1]
    assert np.array_equal(mask, BLOCK[:, ::-1])


def test_a_mosaic_draws_from_the_data_set(tmp_path):
    files(tmp_path, {"a.png": RED, "a.xml": voc(("cat", 0, 0, 40, 30))})
    assert len(VocDataset(configured("VocDataset", composer=Chain("Mosaic")), tmp_path)[0][1]["boxes"]) > 1


QUAD = [[2, 5], [10, 5], [10, 15], [2, 15]]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("Source", {"a.xml": voc(("cat", 3, 6, 10, 15))}),
        ("Coco", {"x.json": coco([{"category_id": 4, "bbox": [2, 5, 8, 10]}], {4: "cat"}, ["a.png"])}),
        ("Yolo", {"a.txt": "0 0.15 0.3333333 0.2 0.3333333"}),
        ("Csv", {"x.csv": "file,class,xmin,ymin,xmax,ymax\na.png,cat,2,5,10,15"}),
        ("Labelme", {"a.json": {"shapes": [{"label": "cat", "points": QUAD[::2], "shape_type": "rectangle"}]}}),
        ("Icdar", {"gt_a.txt": "2,5,10,5,10,15,2,15,cat"}),
        ("PaddleOcr", {"x.txt": "a.png\t" + json.dumps([{"transcription": "cat", "points": QUAD}])}),
    ],
)
def test_formats_of_objects_agree_and_leave_out_unlabelled_images(tmp_path, name, labels):
    _, (objects,) = batch(getattr(datasets, f"{name}Dataset")(None, files(tmp_path, PICTURES | labels)))
    assert (objects["boxes"].tolist(), objects["labels"].tolist()) == ([[2, 5, 10, 15]], [0])


def test_containers_give_their_images_also_to_a_spawned_worker(tmp_path):
    pixels = np.stack([BLOCK * 255, BLOCK * 0])
    np.savez(tmp_path / "d.npz", x=pixels, y=[1, 0])
    head = b"\0\0\x08\x03" + np.array(pixels.shape, ">i4").tobytes()
    files(tmp_path, {"images-idx3": head + pixels.tobytes(), "labels-idx1": b"\0\0\x08\x01\0\0\0\x02\x01\x00"})
    rows = ({"image": each.tobytes(), "height": 30, "width": 40, "label": 1 - n} for n, each in enumerate(pixels))
    write_records(tmp_path / "d.tfrecord", map(encode_example, rows))
    for kind in (datasets.NumpyDataset, datasets.IdxDataset, datasets.TFRecordDataset):
        dataset = kind(None, tmp_path)
        images, labels = batch(pickle.loads(pickle.dumps(dataset)))
        assert np.array_equal(images[0, 0], BLOCK) and labels.tolist() == [1, 0]


def test_a_table_gives_its_cells_and_its_target(tmp_path):
    files(tmp_path, {"t.csv": "size,town,price\n1,Ely,10\n,,20\n3,Rye,30"})
    cells, prices = batch(TableDataset(None, tmp_path, target="price"))
    assert (list(cells), cells["town"], prices.tolist()) == (["size", "town"], ["Ely", "", "Rye"], [10, 20, 30])
    assert cells["size"].isnan().tolist() == [False, True, False]


def test_unlabelled_images_give_their_paths(tmp_path):
    assert datasets.ImagesDataset(None, files(tmp_path, PICTURES))[1][1] == str(tmp_path / "b.png")


def test_splits_come_from_the_source_or_the_project(tmp_path):
    source = files(tmp_path / "data", ["train/a/1.png", "train/b/2.png", "val/b/3.png"])
    assert batch(FolderDataset(None, source, split="val"))[1].tolist() == [1]
    assert batch(ProjectDataset(None, import_data(source, tmp_path / "p").folder, split="val"))[1].tolist() == [1]
    with pytest.raises(LenscastError, match="It has: train, val"):
        FolderDataset(None, source, split="test")


def test_what_is_left_out_is_warned_of(tmp_path):
    files(tmp_path, {"a.png": RED, "a.xml": voc(), "lost.xml": voc()})
    with pytest.warns(UserWarning, match="lost.xml"):
        VocDataset(None, tmp_path)
