"""Sheets of run-length masks, as Kaggle's competitions spell them."""

import numpy as np
import pytest

CRACK, DENT = np.zeros((2, 30, 40), bool)
CRACK[3:9, 4:8] = CRACK[20:22, 30:35] = DENT[1:15, 2:20] = True
PICTURES = {"train/a.jpg": None, "train/b.jpg": None}


def pairs(flat, first=1):
    edges = np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2)
    return [(start + first, end - start) for start, end in edges.tolist()]


def spelled(runs):
    return " ".join(f"{start} {length}" for start, length in runs)


RUNS = pairs(CRACK.T.ravel())
SPELLINGS = {
    "crack": spelled(RUNS),
    "dent": spelled(pairs(DENT.T.ravel())),
    "first": spelled(RUNS[:4]),
    "second": spelled(RUNS[4:]),
    "listed": str([value for run in RUNS for value in run]),
    "shuffled": spelled(RUNS[::-1]),
    "rows": spelled(pairs(CRACK.ravel())),
    "relative": spelled(np.diff(np.cumsum(RUNS, axis=1).ravel() - 1, prepend=0).reshape(-1, 2)),
}


@pytest.mark.parametrize(
    "sheet",
    [
        "img,rle_mask\na.jpg,{crack}\nb.jpg,\n",
        "id,rle_mask\nb,\na,{crack}\n",
        "ImageId,EncodedPixels\na.jpg,{first}\nb.jpg,NaN\na.jpg,{second}\n",
        "\ufeffMasks;;\r\n\r\nImage;Encoding;Note\r\na.jpg;{crack};x\r\nb.jpg;;y\r\n",
        "a.jpg,{crack}\nb.jpg,\n",
        'id,annotation\na,"{listed}"\nb,[]\n',
        "id,rle\na,{shuffled}\nb,\n",
        "id,annotation,width,height\na,{rows},40,30\nb,,40,30\n",
        "ImageId, EncodedPixels\na, {relative}\nb, -1\n",
    ],
)
def test_one_class(load, sheet):
    found = load(PICTURES | {"train.csv": sheet.format(**SPELLINGS)})
    assert (found.kind, found.classes, found.skipped) == (("csv", "segment"), ["background", "foreground"], {})
    assert (found.sample("a.jpg").mask == CRACK).all() and not found.sample("b.jpg").mask.any()
    assert found.boxes("a.jpg") == [("foreground", 4, 3, 8, 9), ("foreground", 30, 20, 35, 22)]


@pytest.mark.parametrize(
    ("sheet", "classes"),
    [
        ("ImageId,ClassId,EncodedPixels\na.jpg,3.0,{crack}\na.jpg,10.0,{dent}\nb.jpg,,\n", ["3", "10"]),
        ("ImageId_ClassId,EncodedPixels\na.jpg_1,{crack}\na.jpg_2,{dent}\nb.jpg_1,\nb.jpg_2,\n", ["1", "2"]),
        ("Image_Label,EncodedPixels\na_crack,{crack}\na_dent,{dent}\nb_crack,\n", ["crack", "dent"]),
        ("id,class,segmentation\na,crack,{crack}\na,dent,{dent}\nb,crack,\nb,dent,\n", ["crack", "dent"]),
        ("file,mask,defect\na.jpg,{dent},dent\na.jpg,{crack},crack\nb.jpg,,\n", ["crack", "dent"]),
        ("file,crack,dent\na.jpg,{crack},{dent}\nb.jpg,,\n", ["crack", "dent"]),
    ],
)
def test_classes_that_overlap(load, sheet, classes):
    found = load(PICTURES | {"train.csv": sheet.format(**SPELLINGS)})
    assert found.classes == ["background", *classes] and not found.sample("b.jpg").mask.any()
    assert (found.sample("a.jpg").mask == np.where(CRACK, 1, 2 * DENT)).all()


@pytest.mark.parametrize("cell", ["1 2", "0 2"])
def test_a_start_of_zero_shows_that_runs_count_from_zero(load, cell):
    mask = load(PICTURES | {"all.csv": f"img,rle\na.jpg,{cell}\nb.jpg,\n"}).sample("a.jpg").mask
    assert np.argwhere(mask).tolist() == [[0, 0], [1, 0]]


def test_runs_follow_an_image_that_was_resized(load):
    runs = spelled(pairs(CRACK.repeat(2, 0).repeat(2, 1).T.ravel()))
    found = load({"a.jpg": None, "all.csv": f"img,rle,height,width\na.jpg,{runs},60,80\n"})
    assert (found.sample("a.jpg").mask == CRACK).all()


@pytest.mark.parametrize(
    ("cell", "reason"), [("5 2 9", "no length"), ("1199 3", "40 x 30"), ("5 x", "whole"), ("9" * 30 + " 1", "whole")]
)
def test_a_row_that_cannot_be_read_is_named_and_its_image_is_not_called_clean(load, cell, reason):
    found = load(PICTURES | {"all.csv": f"img,rle\na.jpg,{SPELLINGS['crack']}\nb.jpg,{cell}\n"})
    assert reason in found.skipped["all.csv, row 3"] and found.records["b.jpg"].shapes is None


@pytest.mark.parametrize(("header", "cell"), [("text", "100 2 300 4 500 6"), ("label", "0 2 5 7"), ("code", "4711 12")])
def test_other_numbers_are_not_runs(load, header, cell):
    assert load(PICTURES | {"all.csv": f"img,{header}\na.jpg,{cell}\nb.jpg,{cell}\n"}).summary.task != "segment"
