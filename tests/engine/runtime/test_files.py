import shutil

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast.runtime.answer_files import write_answers
from support.drawing import COLOURS
from support.ideal_outputs import colour_model


def square_at(left):
    picture = Image.new("RGB", (192, 128))
    picture.paste(next(iter(COLOURS.values())), (left, 32, left + 48, 80))
    return picture


def lefts(answers):
    return [round(answer["objects"][0]["box"][0]) for answer in answers]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "new").mkdir()
    square_at(8).save(folder / "a.avif", quality=95)
    square_at(16).save(folder / "b.tif", save_all=True, append_images=[square_at(40), square_at(80)])
    for name in ("clip.mp4", "sheet.xlsx", "README.md", *(f"{number}.txt" for number in range(12))):
        (folder / name).write_text("x")
    return folder


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_every_page_is_answered_and_every_other_file_named(folder, tmp_path, packing):
    source, said = shutil.make_archive(folder, packing, folder) if packing else folder, []
    answers = lenscast.predict(colour_model("detect"), source, skipped=lambda error: said.append(str(error)))
    assert lefts(answers) == pytest.approx([8, 16, 40, 80], abs=2)
    assert [(answer["file"], answer.get("page")) for answer in answers[:3]] == [
        (f"{source}/a.avif", None),
        (f"{source}/b.tif", 1),
        (f"{source}/b.tif", 2),
    ]
    assert len(said) == 3 and all(words in "".join(said) for words in ("mp4 is a video", "sheet.xlsx", "11 more"))
    write_answers(answers, tmp_path / "out")
    with Image.open(tmp_path / "out/4-b.predicted.jpg") as drawn:
        row = np.asarray(drawn)[drawn.height // 2].max(axis=1)
    assert row[len(row) * 5 // 9] > 100 > row[len(row) // 5]


def test_files_are_named_without_a_listener_too(folder, caplog):
    lenscast.predict(colour_model("detect"), folder)
    assert "clip.mp4 is a video" in caplog.text
    with pytest.raises(lenscast.LenscastError, match="is a video"):
        lenscast.predict(colour_model("detect"), folder / "clip.mp4")


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_cut_stack_answers_its_sound_pages(folder):
    whole, said = (folder / "b.tif").read_bytes(), []
    (folder / "b.tif").write_bytes(whole[: len(whole) // 2])
    assert len(lenscast.predict(colour_model("detect"), folder, skipped=said.append)) == 2
    assert sum("b.tif, from page 2" in str(error) for error in said) == 1


@pytest.mark.parametrize(
    ("factor", "offset", "dtype"), [(16, 0, "u2"), (2, 29300, "u2"), (1, -900, "i2"), (0.01, 20, "f4")]
)
def test_a_model_of_8_bit_pictures_finds_objects_in_deep_ones(factor, offset, dtype):
    deep = (np.asarray(square_at(40), float) * factor + offset).astype(dtype)
    assert lefts([colour_model("detect").predict(deep)]) == pytest.approx([40], abs=2)
