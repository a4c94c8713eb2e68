"""Rotated boxes, instances and keypoints in the image editor, with real mouse and key events."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from lenscast.datasets import proposals
from lenscast.labels import masks
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import RotatedBox, is_rectangle
from support.data_gestures import CTRL, LEFT, SHIFT, click_image, drag, open_tab, press, spot
from support.drawn_projects import boxed, make_project
from support.gestures import click

SIZE = 80, 60


@pytest.fixture
def opened(data_page, settle):
    """Opens a project's first image; gives the page, its canvas, and a function that reads the saved objects."""

    def open_first(project):
        page = data_page(project)
        page.browser.view.activated.emit(0)
        settle(page)

        def saved():
            settle(page)
            return project.index.get([1])[0].shapes

        return page, page.viewer.canvas, saved

    return open_first


def near(*expected, within=0.4):
    return pytest.approx(expected, abs=within)


def rotated(shape):
    assert is_rectangle(shape)
    return tuple(RotatedBox.of(shape, *SIZE))


def turn_handle(canvas):
    return next(handle.place.toTuple() for handle in canvas.tool.handles() if handle.kind == "turn")


def test_a_rotated_box_is_drawn_resized_along_its_axes_and_turned(tmp_path, opened):
    _, canvas, saved = opened(make_project(tmp_path, [Record("a.png")], "rotated-detect", ["screw"]))
    press("W")
    drag(canvas, (20, 10), (52, 34))  # a 3-4-5 triangle
    click_image(canvas, 30, 30)
    assert rotated(saved()[0]) == near(33, 26, 40, 10, 36.87)
    press("S")
    drag(canvas, (49, 38), (54, 45))  # the far end, 8.2 along the box and 2.6 across it
    assert rotated(saved()[0]) == near(36.28, 28.46, 48.2, 10, 36.87)
    QTest.mousePress(canvas, LEFT, pos=spot(canvas, *turn_handle(canvas)))
    QTest.mouseMove(canvas, spot(canvas, 36.28 + 20, 28.46 - 20))
    QTest.mouseRelease(canvas, LEFT, pos=spot(canvas, 36.28 + 20, 28.46 - 20))
    assert rotated(saved()[0]) == near(36.28, 28.46, 48.2, 10, 45, within=0.7)
    press("Ctrl+Z")
    assert rotated(saved()[0])[4] == pytest.approx(36.87, abs=0.4)


def test_by_keyboard_it_stays_a_rectangle_even_over_the_edge(tmp_path, opened):
    page, _, saved = opened(make_project(tmp_path, [Record("a.png")], "rotated-detect", ["screw"]))
    press("Insert", "Shift+E", "Shift+E", "Shift+E", "Q", "E", "Ctrl+Shift+Right", "Shift+Up")
    shift = 5 * np.array([np.sqrt(3) / 2, 0.5]) - 0.5 * np.array([-0.5, np.sqrt(3) / 2])
    assert rotated(saved()[0]) == near(40 + shift[0], 30 + shift[1], 26, 11, 30, within=0.1)
    assert page.viewer.inspector.objects.choices[0].figure == "26 × 11, 30°"
    press(*["Ctrl+Left"] * 6)
    (shape,) = saved()
    assert rotated(shape) == near(0, 30 + shift[1], 26, 11, 30, within=0.1)
    assert shape.box[0] == 0 > min(shape.polygons[0])


def test_a_polygon_becomes_its_least_rectangle_and_is_kept_on_leaving(tmp_path, opened):
    page, canvas, saved = opened(make_project(tmp_path, [Record("a.png")], "rotated-detect", ["screw"]))
    press("P")
    for corner in ((20, 10), (52, 34), (46, 42), (30, 25), (14, 18), (5, 5)):
        click_image(canvas, *corner)
    press("Ctrl+Z")
    open_tab(page, "Health")
    assert rotated(saved()[0]) == near(33, 26, 40, 10, 36.87)


def test_a_proposed_rotated_box_is_turned_and_its_neighbour_stays(tmp_path, opened):
    project = make_project(tmp_path, [Record("a.png")], "rotated-detect", ["screw"])
    boxes = RotatedBox(38, 32, 50, 4, 45), RotatedBox(42, 28, 50, 4, 45)  # their upright boxes have an IoU of 0.67
    found = [{"label": "screw", "score": 0.9, "polygon": box.corners().tolist()} for box in boxes]
    proposals.add(project, {1: {"objects": found}}, "run")
    page, canvas, saved = opened(project)
    click_image(canvas, 42, 28)
    press("E")
    assert [rotated(shape) for shape in saved()] == [near(42, 28, 50, 4, 46)]
    assert [rotated(each.shape) for each in page.viewer.proposals()] == [near(*boxes[0])]


def pixels(shape):
    return masks.region(shape, *SIZE)


def test_the_brush_and_the_eraser_change_one_instance_of_two_that_overlap(tmp_path, opened):
    first, second = (Shape("nut", box, [masks.box_polygon(box)]) for box in ([10, 10, 40, 40], [30, 10, 60, 40]))
    _, canvas, saved = opened(make_project(tmp_path, [Record("a.png", shapes=[first, second])], "instance-segment"))
    press("E")
    drag(canvas, (20, 25), (50, 25))
    assert pixels(saved()[0])[[25, 25, 12], [20, 35, 35]].tolist() == [False, False, True] and saved()[1] == second
    press("M")
    click_image(canvas, 55, 15, CTRL)
    drag(canvas, (55, 35), (55, 55))
    assert pixels(saved()[1])[pixels(second)].all() and pixels(saved()[1])[50, 55] and saved()[1].box[3] > 55
    press("Esc")
    drag(canvas, (5, 52), (20, 52))
    drag(canvas, (20, 52), (30, 52))
    assert len(saved()) == 3 and pixels(saved()[2])[52, 5:31].all()
    press("E", "]", "]")
    drag(canvas, (1, 52), (35, 52))
    assert len(saved()) == 2
    press(*["Ctrl+Z"] * 5)
    assert saved() == [first, second]


def test_painting_on_a_proposed_instance_accepts_it_alone(tmp_path, opened):
    project = make_project(tmp_path, [Record("a.png")], "instance-segment", ["nut"])
    boxes = [10, 10, 30, 30], [40, 10, 60, 30]
    inner = [masks.box_polygon(np.add(box, (0.5, 0.5, -0.5, -0.5)).tolist()) for box in boxes]
    found = [{"label": "nut", "score": 0.9, "box": b, "polygons": [p]} for b, p in zip(boxes, inner, strict=True)]
    proposals.add(project, {1: {"objects": found}}, "run")
    page, canvas, saved = opened(project)
    press("M")
    drag(canvas, (20, 20), (20, 45))
    (shape,) = saved()
    assert pixels(shape)[10:30, 10:30].all() and pixels(shape)[44, 20]
    assert [each.shape.box for each in page.viewer.proposals()] == [boxes[1]]


def test_keypoints_are_named_joined_placed_hidden_and_taken_back(tmp_path, opened, answer):
    page, canvas, saved = opened(make_project(tmp_path, boxed(1), "detect"))

    def name(dialog):
        for row, text in enumerate(("left eye", "ear", "right eye", "left eye")):
            QTest.keyClicks(dialog.rows[row].field, text)
        assert not dialog.buttons["Save"].isEnabled() and "Two keypoints" in dialog.problem.text()
        dialog.rows[3].field.selectAll()
        QTest.keyClicks(dialog.rows[3].field, "nose")
        for number in (0, 3, 1, 3, 3, 2):
            click(dialog.diagram, dialog.diagram.places()[number].toPoint())
        dialog.rows[1].remove_button.click()

    answer("Save", name)
    press("K")
    saved()
    details = page.project.details
    assert details["keypoints"] == ["left eye", "right eye", "nose"]
    assert (details["skeleton"], details["mirror"]) == ([[0, 2], [1, 2]], [1, 0, 2])
    canvas.setFocus()
    click_image(canvas, 15, 15)
    QTest.keyClick(canvas, Qt.Key.Key_Return)
    click_image(canvas, 20, 25, SHIFT)
    assert saved()[0].points == [near(15, 15, 2), [0, 0, 0], near(20, 25, 1)]
    click_image(canvas, 50, 30)
    assert saved()[1].points == [near(50, 30, 2), [0, 0, 0], [0, 0, 0]]
    QTest.keyClick(canvas, Qt.Key.Key_Backspace)
    drag(canvas, (5, 40), (30, 55))
    click_image(canvas, 8, 45)
    assert [shape.points is None for shape in saved()] == [False, True, False]

    page.viewer.toolbox.choose("pointer")
    click_image(canvas, 25, 15)
    QTest.mouseDClick(canvas, LEFT, pos=spot(canvas, 20, 25))
    drag(canvas, (30, 30), (38, 36))
    assert (saved()[0].box, saved()[0].points) == (near(10, 10, 38, 36), [near(15, 15, 2), [0, 0, 0], near(20, 25, 2)])


def test_keypoints_that_objects_have_can_be_renamed_but_not_removed(tmp_path, opened, answer):
    shape = Shape("tube", [10, 10, 30, 30], points=[[12, 12, 2], [28, 28, 2]])
    page, _, saved = opened(make_project(tmp_path, [Record("a.png", shapes=[shape])], "detect", mirror=[1, 0]))

    def rename(dialog):
        assert dialog.names() == ["point 1", "point 2"]
        assert not any(row.remove_button.isEnabled() for row in dialog.rows)
        dialog.rows[0].field.selectAll()
        QTest.keyClicks(dialog.rows[0].field, "cap")
        QTest.keyClicks(dialog.rows[2].field, "label")

    answer("Save", rename)
    press("Shift+K")
    assert saved() == [shape]
    assert [page.project.details[key] for key in ("keypoints", "mirror")] == [["cap", "point 2", "label"], [1, 0, 2]]
