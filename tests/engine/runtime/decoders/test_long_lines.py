"""A line that is longer than a reader's input is read in full."""

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast import LenscastError, Pipeline
from lenscast.labels.records import Record
from lenscast.runtime.decoders.ctc import merge_windows
from support.tiny_bundles import Net, letter_scores, line_reader


def line(length):
    text = "".join(np.random.default_rng(length).choice(list("RGB"), length))
    picture = np.full((16, 16 * length + 8, 3), 255, np.uint8)
    for number, letter in enumerate(text):
        picture[:, 8 + 16 * number : 16 + 16 * number] = 255 * np.eye(3, dtype=np.uint8)["RGB".index(letter)]
    return text, picture


def pipeline(folder, model, more=""):
    (folder / "p.toml").write_text(f'[[ops]]\nop = "text-recognize"\nmodel = "{model}"\n{more}')
    return Pipeline(folder / "p.toml")


def test_every_route_reads_a_line_of_any_length(tmp_path):
    bundle, records = line_reader(tmp_path / "reader"), []
    for length in (3, 7, 9, 10, 23, 64, 201):
        text, picture = line(length)
        Image.fromarray(picture).save(path := tmp_path / f"{length:03}.png")
        records.append(Record(str(path), text=text))
    texts, files = [record.text for record in records], [record.path for record in records]
    assert [answer["text"] for answer in lenscast.predict(bundle, files)] == texts
    assert [answer["text"] for answer in map(pipeline(tmp_path, "reader").predict, files)] == texts
    assert lenscast.load(bundle).evaluate(records).metrics["word_accuracy"] == 1


@pytest.mark.parametrize(("width", "fit"), [(128, "line"), ("any", "line"), (128, "stretch"), (128, "pad")])
def test_an_onnx_file_reads_a_long_line(tmp_path, width, fit):
    net = Net("n", 3, 16, width)
    net.Transpose(letter_scores(net), perm=[0, 2, 1])
    net.save(tmp_path / "net.onnx")
    more = f'names = ["R", "G", "B"]\ninput = {{ fit = "{fit}", width = 128, height = 16 }}'
    text, picture = line(400)
    assert pipeline(tmp_path, "net.onnx", more).predict(picture)["text"] == text


@pytest.mark.parametrize("late", [-1, 0, 1])
def test_a_character_is_read_once_though_windows_place_it_a_step_apart(late):
    for first in range(2, 5):
        path = np.zeros(32, int)
        path[first:28:3] = 1
        rows = np.eye(2, dtype=np.float32)[[path[:20], np.roll(path, late)[12:]]] * 0.98 + 0.01
        assert merge_windows(list(rows), [(0, 0, 80, 16), (48, 0, 128, 16)]).argmax(1).sum() == path.sum()


def test_a_sliver_is_refused_by_name(tmp_path):
    Image.new("RGB", (5000, 2)).save(tmp_path / "sliver.png")
    with pytest.raises(LenscastError, match=r"sliver\.png.*1,000 times as wide"):
        lenscast.predict(line_reader(tmp_path / "reader"), tmp_path / "sliver.png")
