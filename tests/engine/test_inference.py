import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import lenscast
from lenscast import LenscastError
from lenscast.labels.records import Record
from support.drawing import QUICK, draw_shapes
from support.ideal_outputs import SingleOutput


def test_class_figures_equal_scikit_learns(fitted_run):
    rng, signature = np.random.default_rng(0), fitted_run.record.signature
    truth, outputs = rng.integers(0, 3, 200), rng.normal(size=(200, 3)).astype(np.float32)
    found = SingleOutput(signature).evaluate([Record("", label=signature.classes[n]) for n in truth], outputs)
    answers = outputs.argmax(1)
    expected = metrics.precision_recall_fscore_support(truth, answers)
    np.testing.assert_allclose(
        [[c.precision, c.recall, c.f1, c.samples] for c in found.classes], np.transpose(expected)
    )
    assert found.confusion == metrics.confusion_matrix(truth, answers).tolist()
    assert found.metrics == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, answers),
            "macro_f1": metrics.f1_score(truth, answers, average="macro"),
        }
    )


def test_other_data_is_scored_by_class_name(fitted_run, tmp_path):
    found = lenscast.evaluate(fitted_run, draw_shapes(tmp_path, {"dash": 4, "disc": 5}, seed=9))
    assert (found.samples, found.metrics["accuracy"]) == (9, 1)
    assert [figures.samples for figures in found.classes] == [0, 4, 5]


def test_an_unknown_class_or_split_is_named(fitted_run, tmp_path):
    evaluation = lenscast.evaluate(fitted_run, draw_shapes(tmp_path, {"ring": 2, "disc": 2}, seed=9))
    assert evaluation.metrics["accuracy"] <= 0.5 and "no class 'ring': 2 samples" in " ".join(evaluation.notes)
    with pytest.raises(LenscastError, match="no samples in the split 'test'"):
        lenscast.evaluate(fitted_run, split="test")


def test_folders_are_searched_for_images_in_the_order_of_their_paths(fitted_run, shapes, tmp_path):
    for name in ("b/deep/z.PNG", "a é.png", "__MACOSX/._a.png", "b/c.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(shapes / "bar" / "0-000.png", tmp_path / name)
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "empty.jpg").touch()
    skipped = []
    answers = lenscast.predict(fitted_run, tmp_path, skipped=skipped.append)
    assert [answer["file"] for answer in answers] == [str(tmp_path / n) for n in ("a é.png", "b/c.png", "b/deep/z.PNG")]
    assert [error.reason for error in skipped] == ["the file is empty"]
    with pytest.raises(LenscastError, match=r"empty\.jpg"):
        lenscast.predict(fitted_run, tmp_path / "empty.jpg", skipped=skipped.append)


def test_a_file_its_bytes_and_its_pixels_get_one_answer(fitted_run, shapes):
    model, path = lenscast.load(fitted_run), shapes / "dash" / "0-001.png"
    with Image.open(path) as picture:
        answers = [model.predict(form) for form in (path, path.read_bytes(), picture, np.asarray(picture))]
    assert answers[0]["label"] == "dash"
    assert all(answer == answers[0] for answer in answers)


def test_the_heat_map_finds_what_decides(tmp_path):
    rng = np.random.default_rng(0)
    for name, colour in {"red": (220, 20, 20), "blue": (20, 20, 220)}.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(20):
            pixels = rng.integers(100, 130, (64, 64, 3), np.uint8)
            y, x = (8, 48) if number == 0 else rng.integers(0, 52, 2)
            pixels[y : y + 12, x : x + 12] = colour
            Image.fromarray(pixels).save(tmp_path / "data" / name / f"{number}.png")
    project = lenscast.import_data(tmp_path / "data", tmp_path / "project")
    run = lenscast.train(project, settings=QUICK | {"core.epoch_num": 0, "core.image_size": 64})
    heat = lenscast.heat_map(run, tmp_path / "data" / "red" / "0.png")
    assert heat[:3, 5:].max() == 1
    assert heat[4:, :4].max() < 0.3
