"""The renderer's dialog, used as a person would."""

import re
import shlex

import pytest
from PIL import ImageFont
from PySide6.QtWidgets import QApplication, QWidget

import lenscast
from lenscast_ui.render.dialog import RenderDialog
from support.gestures import click, drop, words
from support.training import command

DEJAVU = ImageFont.truetype("DejaVuSans.ttf").path


@pytest.fixture
def opened(qtbot):
    window = QWidget()
    qtbot.addWidget(window)

    def open_(project=None):
        dialog = RenderDialog(window, project)
        dialog.show()
        qtbot.waitExposed(dialog)
        ready(dialog)
        return dialog

    def ready(dialog):
        qtbot.waitUntil(dialog.render_button.isEnabled, timeout=120_000)

    open_.ready = ready
    return open_


def rendered(qtbot, dialog, count):
    dialog.choices.count.setValue(count)
    with qtbot.waitSignal(dialog.accepted, timeout=120_000):
        click(dialog.render_button)
    return dialog.folder


def test_the_preview_follows_the_pattern_and_shows_what_is_rendered(qtbot, opened, tmp_path):
    dialog = opened()
    assert drop(dialog.choices.fonts, DEJAVU)
    qtbot.keyClicks(dialog.choices.pattern, "<b>[0-9")
    qtbot.waitUntil(lambda: "unterminated character set" in words(dialog), timeout=120_000)
    assert not dialog.render_button.isEnabled()
    qtbot.keyClicks(dialog.choices.pattern, "]{3}")
    opened.ready(dialog)
    assert not dialog.banner.isVisible()
    before = [sample.text for sample in dialog.preview.samples]
    click(dialog.shuffle_button)
    opened.ready(dialog)
    shown = [sample.text for sample in dialog.preview.samples]
    assert shown != before and all(re.fullmatch("<b>[0-9]{3}", text) for text in shown)
    dialog.choices.count.setValue(8)
    click(dialog.copy_button)
    folder = rendered(qtbot, dialog, 8)
    assert re.findall('"(.*)"', (folder / "labels.txt").read_text()) == shown[:8]

    _, verb, kind, _, *options = shlex.split(QApplication.clipboard().text())
    command(verb, kind, tmp_path / "again", *options)
    for file in folder.rglob("*.*"):
        assert file.read_bytes() == (tmp_path / "again" / file.relative_to(folder)).read_bytes()


def test_scenes_of_a_dropped_word_list(qtbot, opened, tmp_path):
    dialog = opened()
    click(dialog.choices.kind.buttons["scenes"])
    click(dialog.choices.source.buttons["words"])
    assert "Choose a file of words" in words(dialog)
    (tmp_path / "words.txt").write_text("left\nright\n")
    assert drop(dialog.choices.words, tmp_path / "words.txt")
    opened.ready(dialog)
    assert {text for sample in dialog.preview.samples for text in sample.texts} == {"left", "right"}
    assert lenscast.import_data(rendered(qtbot, dialog, 3), tmp_path / "project").task == "text-detect"


def test_a_project_lends_its_labels_and_each_batch_is_new(qtbot, opened, tmp_path):
    lenscast.render_lines(tmp_path / "lines", 20, pattern="[0-7]{6}", fonts=DEJAVU)
    project = lenscast.import_data(tmp_path / "lines", tmp_path / "project")
    project.configure({"datasets.fonts": [DEJAVU]})
    batches = []
    for _ in range(2):
        dialog = opened(project)
        assert not dialog.choices.kind.isVisible()
        assert all(re.fullmatch("[0-7]{6}", sample.text) for sample in dialog.preview.samples)
        batches.append(rendered(qtbot, dialog, 5))
    assert (batches[0] / "labels.txt").read_text() != (batches[1] / "labels.txt").read_text()
    assert lenscast.import_data(batches, project.folder).index.count() == 30


def test_cancelling_returns_to_the_settings_and_leaves_nothing(qtbot, opened, tmp_path):
    project = lenscast.Project.create(tmp_path / "project", "text-recognize")
    dialog = opened(project)
    dialog.choices.count.setValue(1_000_000)
    click(dialog.render_button)
    click(dialog.progress.cancel_button)
    qtbot.waitUntil(dialog.render_button.isVisible, timeout=120_000)
    assert dialog.folder is None
    assert not list(project.folder.glob("rendered/*"))
