"""Boxes and masks land on their objects however the picture and its labels were stored."""

import cv2
import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast import inference
from lenscast.labels import rle
from lenscast.labels.records import Record, Shape
from lenscast.runtime.answer_files import write_answers
from support.drawing import COLOURS
from support.ideal_outputs import colour_model


def with_square(size=(192, 128), box=(40, 32, 88, 80)):
    picture = Image.new("RGB", size)
    picture.paste(COLOURS["square"], box)
    return picture


def place_of(answer):
    (found,) = answer.get("objects") or answer["regions"]
    return found["box"]


@pytest.fixture(params=["detect", "segment"])
def model(request):
    return colour_model(request.param, intensity=(0, 4095))


def test_a_turned_jpeg_is_answered_and_drawn_upright(model, tmp_path):
    path, exif = tmp_path / "prøve [1] ü.a.JPG", Image.Exif()
    exif[0x0112] = 6
    with_square().transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, quality=98, subsampling=0)
    answers = lenscast.predict(model, path, masks=tmp_path / "ö")
    assert place_of(answers[0]) == place_of(model.predict(path.read_bytes())) == pytest.approx([40, 32, 88, 80], abs=1)
    write_answers(answers, tmp_path / "ö")
    with Image.open(tmp_path / "ö" / "1-prøve [1] ü.a.predicted.jpg") as drawn:
        assert drawn.width / drawn.height == 1.5


def test_twelve_bit_pictures_are_not_black(model, tmp_path):
    cv2.imwrite(str(tmp_path / "deep.png"), np.asarray(with_square(), np.uint16)[..., ::-1] * 16)
    assert place_of(model.predict(tmp_path / "deep.png")) == pytest.approx([40, 32, 88, 80], abs=1)


@pytest.mark.parametrize(("size", "box"), [((960, 32), (400, 8, 600, 24)), ((48, 640), (8, 100, 40, 300))])
def test_wide_and_tall_pictures(model, size, box):
    assert place_of(model.predict(with_square(size, box))) == pytest.approx(box, abs=2)


def test_a_picture_of_one_pixel_has_an_answer(model):
    answer = model.predict(np.zeros((1, 1, 3), np.uint8))
    assert not answer.get("objects", answer.get("regions"))


def test_run_length_masks_and_crowds(tmp_path):
    with_square().save(tmp_path / "a.png")
    inside = np.asarray(with_square()).any(2)
    square = Shape("square", [40, 32, 88, 80], rle=rle.encode(inside))
    record = Record(str(tmp_path / "a.png"), shapes=[square], width=192, height=128)
    assert colour_model("segment", size=(384, 256)).evaluate([record]).metrics["miou"] == 1
    square.ignore = True
    assert np.sum(colour_model("segment").evaluate([record]).confusion) == np.sum(~inside)


def test_an_empty_label_file_is_background_a_missing_one_is_counted_apart_and_10_is_not_2(tmp_path, monkeypatch):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    for number, line in enumerate(["0 0.3333 0.4375 0.25 0.375", "", None]):
        with_square((192, 128 + number)).save(tmp_path / "images" / f"{number}.png")
        if line is not None:
            (tmp_path / "labels" / f"{number}.txt").write_text(line)
    (tmp_path / "classes.txt").write_text("10\n2")
    monkeypatch.setattr(inference, "load_model", lambda _: colour_model("detect", classes=["2", "10"]))
    evaluation = lenscast.evaluate(tmp_path, tmp_path)
    assert (evaluation.samples, evaluation.metrics["recall"], evaluation.errors["false"]) == (2, 1, 1)
    assert evaluation.notes == ["Samples without a label are not scored: 1."]


def test_a_class_name_is_no_formula_in_a_spreadsheet(tmp_path):
    with_square().save(tmp_path / "a.png")
    write_answers(lenscast.predict(colour_model("detect", classes=["a", "=1+1"]), tmp_path / "a.png"), tmp_path / "out")
    assert '"\'=1+1"' in (tmp_path / "out" / "objects.csv").read_text()
