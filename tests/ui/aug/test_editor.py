"""The Augment page, with real mouse and key events and its real preview process."""

import pytest
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from lenscast import Project
from lenscast.aug.chain import default_chain
from lenscast.labels.records import Record
from lenscast_ui.aug.page import AugmentPage
from support.data_gestures import CTRL, LEFT, PLAIN, press, type_text
from support.drawn_projects import boxed, classified, make_project, table
from support.gestures import click, words

CHAIN = "Flip@0.5 => Rotate => Grey"
OWN_OP = """
from lenscast.aug import PixelOp, param

class Paint(PixelOp):
    level: int = param(200, 0, 255)

    def pixels(self, image, rng):
        return image * 0 + self.level
"""


@pytest.fixture
def settle(qtbot):
    return lambda page: qtbot.waitUntil(lambda: not page.previewer.busy, timeout=60_000)


@pytest.fixture
def opened(qtbot, show_page, settle):
    def show(project, chain=CHAIN):
        project.configure({"aug.chain": chain})
        page = show_page(AugmentPage, project)
        page.activateWindow()
        qtbot.waitUntil(page.isActiveWindow)
        settle(page)
        return page

    return show


@pytest.fixture
def page(opened, tmp_path):
    return opened(make_project(tmp_path, boxed(16), "detect"))


def text(page):
    return page.source.toPlainText()


def saved(page):
    assert page.may_close()
    return Project(page.project.folder).config.aug.chain


def pixels(page):
    return [draw.image.tobytes() for draw in page.preview.draws]


def spot(page, *path, down=0.5):
    rect = page.editor.steps.rect_of(path)
    return QPoint(rect.center().x(), rect.top() + round(down * rect.height()))


def select(page, *path, modifiers=PLAIN):
    QTest.mouseClick(page.editor.steps.viewport(), LEFT, modifiers, spot(page, *path))
    QApplication.processEvents()  # lays out its settings


def drag(widget, start, end):
    QTest.mousePress(widget, LEFT, PLAIN, start)
    for point in ((start + end) / 2, end):
        QTest.mouseMove(widget, point)
    QTest.mouseRelease(widget, LEFT, PLAIN, end)


def retype(page, chain):
    click(page.source.viewport())
    press("Ctrl+A")
    type_text(chain)


def test_steps_are_dragged_grouped_switched_off_duplicated_and_all_is_undone(page):
    steps, texts = page.editor.steps.viewport(), [CHAIN]

    def shows(expected):
        assert text(page) == expected
        texts.append(expected)

    drag(steps, spot(page, 2), spot(page, 0, down=0.1))
    shows("Grey => Flip@0.5 => Rotate")
    drag(steps, spot(page, 0), spot(page, 2))
    shows("Flip@0.5 => (Rotate || Grey)")
    click(page.editor.inspector.kind.buttons["=>"])
    shows("Flip@0.5 => (Rotate => Grey)")
    drag(steps, spot(page, 1), spot(page, 1, 1, down=0.1))  # a group cannot go into itself
    click(steps, page.editor.steps.rect_of((1, 1)).topLeft() + QPoint(12, 14))
    shows("Flip@0.5 => (Rotate => !Grey)")
    select(page, 0)
    click(page.editor.duplicate)
    shows("Flip@0.5 => Flip@0.5 => (Rotate => !Grey)")
    select(page, 2, 0)
    click(page.editor.remove)
    shows("Flip@0.5 => Flip@0.5 => !Grey")
    select(page, 0)
    select(page, 2, modifiers=CTRL)
    click(page.editor.group)
    shows("(Flip@0.5 || !Grey) => Flip@0.5")
    assert saved(page) == texts[-1]

    for expected in reversed(texts[:-1]):
        click(page.undo)
        assert text(page) == expected
    assert not page.undo.isEnabled()
    click(page.redo)
    assert text(page) == texts[1]


def test_the_keyboard_does_it_all(page, qtbot):
    page.editor.steps.setFocus()
    for keys, expected in (
        (["Down", "Alt+Up"], "Rotate => Flip@0.5 => Grey"),
        (["Space"], "!Rotate => Flip@0.5 => Grey"),
        (["Shift+Down", "Ctrl+G"], "(!Rotate || Flip@0.5) => Grey"),
        (["Ctrl+D", "Ctrl+G"], "(!Rotate || Flip@0.5) => !Rotate => Flip@0.5 => Grey"),
        (["Del"], "(!Rotate || Flip@0.5) => Flip@0.5 => Grey"),
        (["Ctrl+Z"] * 3, "(!Rotate || Flip@0.5) => Grey"),
    ):
        press(*keys)
        assert text(page) == expected
    qtbot.waitUntil(lambda: page.ops.list.count() > 0, timeout=60_000)
    press("Ctrl+F")
    type_text("jpe")
    press("Return")
    assert text(page) == "(!Rotate || Flip@0.5) => JPEG@0.5 => Grey"


def test_the_palette_is_searched_and_dragged_from(page, qtbot):
    ops, steps = page.ops.list, page.editor.steps.viewport()
    qtbot.waitUntil(lambda: ops.count() > 0, timeout=60_000)
    assert all(image is not None for step, image in ops.rows if step)
    click(page.ops.search)
    type_text("HalfDarkAug")
    assert [step.name for step, _ in ops.rows if step] == ["Shadow"]
    row = ops.visualItemRect(ops.item(ops.row_of("Shadow")))
    drag(ops.viewport(), row.center(), ops.viewport().mapFromGlobal(steps.mapToGlobal(spot(page, 2, down=0.1))))
    assert text(page) == "Flip@0.5 => Rotate => Shadow@0.5 => Grey"
    click(ops.viewport(), QPoint(row.right() - 10, row.center().y()))
    assert text(page).count("Shadow") == 2
    QTest.keyClicks(page.ops.search, "zz")
    assert "No op matches" in words(page)


def test_a_slider_changes_the_text_and_the_preview_and_is_undone_in_one_step(page, settle):
    before = pixels(page)
    select(page, 1)
    controls = page.editor.inspector.controls
    assert list(controls) == ["degrees", "expand", "fill"]
    slider = controls["degrees"].slider
    drag(slider, slider.rect().center(), QPoint(slider.width() + 50, 5))
    settle(page)
    assert text(page) == page.preview.request.text == "Flip@0.5 => Rotate(degrees=180) => Grey"
    assert not set(before) & set(pixels(page))
    press("Ctrl+Z")
    settle(page)
    assert (text(page), controls["degrees"].box.value(), pixels(page)) == (CHAIN, 10, before)

    click(controls["expand"].box, QPoint(8, controls["expand"].box.height() // 2))
    click(page.editor.inspector.chance.box)
    press("Ctrl+A")
    type_text("0.25\r")
    assert saved(page) == "Flip@0.5 => Rotate(expand=true)@0.25 => Grey"


def test_typed_text_becomes_steps_and_a_fault_is_marked_and_not_saved(page, settle):
    retype(page, "Motion(length=21) || Gaussian")
    settle(page)
    assert [str(node) for path, node in page.editor.steps.rows if len(path) == 2] == ["Motion(length=21)", "Gaussian"]
    select(page, 0, 0)
    assert page.editor.inspector.controls["length"].slider.value() == 21
    assert set(page.editor.steps.ms) >= {(0, 0), (0, 1)}

    assert saved(page) == "Motion(length=21) || Gaussian"
    retype(page, "Invert => Gausian")
    settle(page)
    assert "Column 11: there is no op named 'Gausian'. Did you mean 'Gaussian'?" in words(page)
    assert [mark.cursor.selectedText() for mark in page.source.extraSelections()] == ["Gausian"]
    assert list(page.editor.steps.warnings) == [(1,)]
    assert "Gausian" not in saved(page)
    press("Ctrl+Z")
    settle(page)
    assert (text(page), "Column" in words(page)) == ("Motion(length=21) || Gaussian", False)


def test_the_preview_re_rolls_pins_and_stops(page, settle):
    canvas, first = page.viewer.canvas, pixels(page)
    assert (len(first), len(canvas.originals) > 1) == (12, True)
    assert list(canvas.legend.values()) == ["bolt", "nut"]
    click(page.viewer.reroll)
    settle(page)
    assert not set(first) & set(pixels(page))

    rect, cell = canvas.cells()[1]
    click(canvas, rect.center().toPoint())
    click(page.viewer.reroll)
    settle(page)
    assert ([each.id for each in canvas.originals], len(canvas.draws)) == ([cell.id], 12)

    select(page, 1)
    click(page.viewer.stop)
    settle(page)
    assert {steps[-1] for steps in page.preview.steps} == {"Rotate"}
    select(page, 2)
    click(page.viewer.pin)
    settle(page)
    assert ({steps[-1] for steps in page.preview.steps}, len(canvas.originals) > 1) == ({"Grey"}, True)


def test_a_flip_on_text_is_warned_of_until_it_is_switched_off(opened, settle, tmp_path):
    page = opened(make_project(tmp_path, [Record("a.png", text="<b>word")], "text-recognize"))
    assert "Flip mirrors text" in words(page)
    page.editor.steps.setFocus()
    press("Space")
    settle(page)
    assert "mirrors" not in words(page)


def test_starting_from_a_ready_made_chain_or_the_default(page, settle):
    actions = {action.text(): action for action in page.start_from.menu().actions()}
    actions["Documents"].trigger()
    settle(page)
    assert saved(page) == page.preview.request.text
    assert "Perspective" in text(page)
    actions["No augmentation"].trigger()
    assert saved(page) == ""
    actions["The default chain"].trigger()
    assert (text(page), saved(page)) == (default_chain("detect"), None)


def test_an_own_op_appears_once_trusted_and_follows_its_file(opened, answer, qtbot, settle, tmp_path):
    def until(condition):
        qtbot.waitUntil(condition, timeout=60_000)

    page = opened(make_project(tmp_path, classified(a=2, b=2)))
    code = page.project.folder / "aug" / "aug.py"
    code.parent.mkdir()
    code.write_text(OWN_OP)
    until(lambda: "code of its own" in words(page))
    retype(page, "Paint")
    settle(page)
    assert "runs only once you trust" in words(page)
    answer("Trust")
    until(page.banner.buttons["Trust…"].isVisible)
    click(page.banner.buttons["Trust…"])
    until(lambda: any(step and step.name == "Paint" for step, _ in page.ops.list.rows))
    assert (page.preview.draws[0].image.min(), page.editor.inspector.controls["level"].slider.maximum()) == (200, 255)

    code.write_text(OWN_OP.replace("return", "while True: 0 *"))  # hangs the preview's process
    until(lambda: page.previewer.busy)
    code.write_text(OWN_OP.replace("200", "90"))
    until(lambda: int(page.preview.draws[0].image.min()) == 90)


def test_a_table_is_not_augmented(show_page, tmp_path):
    page = show_page(AugmentPage, make_project(tmp_path, table(5), "regress"))
    assert ("Tables are not augmented" in words(page), page.previewer.busy) == (True, False)
