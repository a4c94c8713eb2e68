import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from lenscast.labels import masks, rle
from lenscast.labels.records import Mask, Record, Shape
from support.data_gestures import LEFT, PLAIN, SHIFT, click_choice, click_image, drag, press, spot, type_text
from support.drawn_projects import boxed, classified, make_project, scene
from support.gestures import click


@pytest.fixture
def opened(data_page, settle):
    """Opens a project's first image; gives the page, its canvas, and a function that reads a saved record."""

    def open_first(project):
        page = data_page(project)
        grid = page.browser.view
        QTest.mouseDClick(grid.viewport(), LEFT, pos=grid.cell_rect(0).center())
        settle(page)

        def saved(sample=1):
            settle(page)
            return project.index.get([sample])[0]

        return page, page.viewer.canvas, saved

    return open_first


def near(expected):
    return pytest.approx(expected, abs=0.3)  # a pixel of the screen is a fraction of one of the image


def test_a_key_labels_the_image_and_shows_the_next(tmp_path, opened):
    page, _, saved = opened(make_project(tmp_path, classified(cat=3, dog=1)))
    press("2", "Right", "2")
    assert [saved(sample).label for sample in (1, 2, 3)] == ["dog", "cat", "dog"]
    press("Esc")
    assert page.browser.view.selected_ids().tolist() == [4]


def test_zooming_keeps_the_point_under_the_pointer_and_drawing_follows_it(tmp_path, opened):
    _, canvas, saved = opened(make_project(tmp_path, boxed(1), "detect"))
    fitted, at = canvas.scale, QPointF(spot(canvas, 36, 30))
    wheel = QWheelEvent(
        at, at, QPoint(), QPoint(0, 480), Qt.MouseButton.NoButton, PLAIN, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(canvas, wheel)
    assert canvas.scale > 2 * fitted
    assert canvas.to_image(at).toTuple() == near((36, 30))
    drag(canvas, (36, 30), (33, 28), button=Qt.MouseButton.RightButton)
    assert canvas.to_image(at).toTuple() == near((39, 32))
    press("B")
    drag(canvas, (35, 30), (40, 34))
    assert saved().shapes[2].box == near([35, 30, 40, 34])
    press("F")
    assert canvas.scale == fitted


def test_boxes_are_drawn_moved_resized_relabelled_and_removed(tmp_path, opened):
    page, canvas, saved = opened(make_project(tmp_path, boxed(2), "detect"))
    press("B")
    click_image(canvas, 5, 40)
    drag(canvas, (20, 55), (-1, 40))
    press("2", "S")
    assert [(shape.label, shape.box) for shape in saved().shapes[2:]] == [("nut", near([0, 40, 20, 55]))]
    drag(canvas, (20, 20), (22, 22), (25, 23))
    assert saved().shapes[0].box == near([15, 13, 35, 33])
    drag(canvas, (35, 33), (40, 36))
    assert saved().shapes[0].box == near([15, 13, 40, 36])
    click_image(canvas, 55, 30, SHIFT)
    drag(canvas, (55, 30), (79, 30))  # they stop together at the edge
    assert [shape.box for shape in saved().shapes[:2]] == [near([25, 13, 50, 36]), near([55, 20, 80, 50])]
    press("Delete")
    assert len(saved().shapes) == 1
    press("Ctrl+Z")
    assert len(saved().shapes) == len(canvas.shapes) == 3
    drag(canvas, (22, 5), (81, 58))
    click_choice(page.viewer.inspector.classes, "nut")
    assert {shape.label for shape in saved().shapes} == {"nut"}
    assert saved(2).shapes == boxed(1)[0].shapes


def naming(name):
    return lambda dialog: QTest.keyClicks(dialog.focusWidget(), name)


def test_the_first_box_asks_for_its_class(tmp_path, opened, answer):
    page, canvas, saved = opened(make_project(tmp_path, [Record("a.png")], "detect"))
    press("B")
    answer("Cancel")
    drag(canvas, (5, 5), (20, 20))
    assert (saved().shapes, canvas.shapes, page.project.classes) == (None, [], [])
    answer("Add the class", naming(" dent "))
    drag(canvas, (5, 5), (20, 20))
    drag(canvas, (30, 30), (50, 50))
    assert [shape.label for shape in saved().shapes] == ["dent", "dent"]
    assert page.project.classes == [page.viewer.inspector.classes.value()] == ["dent"]


@pytest.mark.parametrize("classes", [[], ["background"]])
def test_the_brush_asks_for_its_class_too(tmp_path, opened, answer, classes):
    page, canvas, saved = opened(make_project(tmp_path, [Record("a.png")], "segment", classes))
    answer("Add the class", naming("rust"))
    click_image(canvas, 10, 10)
    drag(canvas, (10, 30), (40, 30))
    assert list(saved().mask.areas) == ["rust"]
    assert page.project.classes == ["background", "rust"]


def test_objects_are_copied_to_the_next_image(tmp_path, opened):
    first, own = boxed(1)[0], Shape("nut", [1, 1, 9, 9])
    records = [first, Record("b.png", shapes=[own, first.shapes[0]]), Record("c.png")]
    page, _, saved = opened(make_project(tmp_path, records, "detect", pictures={"c.png": scene(2, 160, 180)}))
    press("C")
    assert saved(2).shapes == [own, *first.shapes]
    click(page.viewer.inspector.copy_button)
    assert [shape.box for shape in saved(3).shapes] == [[2, 3, 18, 27], [20, 30, 60, 90], [90, 60, 140, 150]]
    assert not page.viewer.inspector.copy_button.isEnabled()
    press("Ctrl+Z")
    assert (saved(3).shapes, saved(1).shapes) == (None, first.shapes)


def test_brightness_and_contrast_change_only_the_view(tmp_path, opened):
    dark = np.full((60, 80, 3), 20, np.uint8)
    dark[:, 40:] = 24
    page, canvas, saved = opened(make_project(tmp_path, [Record("a.png")], "detect", pictures={"a.png": dark}))

    def levels():
        shown = canvas.grab().toImage()
        return [shown.pixelColor(spot(canvas, x, 30)).red() for x in (20, 60)]

    press("I", "End")
    assert min(levels()) > 120
    page.viewer.tone.brightness.setValue(0)
    page.viewer.tone.contrast.setValue(50)
    assert levels() == pytest.approx([6, 38], abs=2)
    press("I")
    assert levels() == [20, 24]
    assert canvas.hasFocus() and saved().shapes is None


def test_a_box_is_made_and_placed_by_keyboard(tmp_path, opened):
    page, _, saved = opened(make_project(tmp_path, [Record("a.png"), Record("b.png")], "detect", ["nut"]))
    press("Insert", "Ctrl+Left", "Down", "Shift+Right")
    assert saved().shapes == [Shape("nut", [22, 25, 39, 37])]
    assert saved().split is not None
    press("D")
    click(page.viewer.inspector.empty_button)
    assert saved(2).shapes == []


def test_going_away_and_back_before_an_edit_is_saved_loses_nothing(tmp_path, opened):
    _, canvas, saved = opened(make_project(tmp_path, boxed(2), "detect"))
    press("Insert", "D", "A")
    assert len(saved().shapes) == len(canvas.shapes) == 3
    press("Insert")
    assert len(saved().shapes) == 4


def test_a_polygon_is_drawn_given_a_text_and_reshaped(tmp_path, opened):
    _, canvas, saved = opened(make_project(tmp_path, [Record("a.png")], "text-detect", ["text"]))
    press("P")
    for corner in ((10, 10), (60, 12), (70, 30)):
        click_image(canvas, *corner)
    press("Backspace")
    for corner in ((60, 40), (10, 40), (10, 10)):
        click_image(canvas, *corner)
    type_text("Exit 12")
    press("Return", "S")
    (shape,) = saved().shapes
    assert (shape.text, shape.polygons[0]) == ("Exit 12", near([10, 10, 60, 12, 60, 40, 10, 40]))
    drag(canvas, (60, 40), (70, 50))
    QTest.mouseDClick(canvas, LEFT, pos=spot(canvas, 10, 25))
    QTest.mouseDClick(canvas, LEFT, pos=spot(canvas, 10, 10))
    (shape,) = saved().shapes
    assert shape.polygons[0] == near([60, 12, 70, 50, 10, 40, 10, 25])
    assert shape.box == near([10, 12, 70, 50])


def test_points_and_run_length_masks_move_with_their_object(tmp_path, opened):
    region = np.zeros((60, 80), bool)
    region[10:30, 10:30] = True
    shape = Shape("cat", [10, 10, 30, 30], rle=rle.encode(region), points=[[15, 15, 2], [0, 0, 0]])
    _, canvas, saved = opened(make_project(tmp_path, [Record("a.png", shapes=[shape])], "detect"))
    press("N", "Ctrl+Right")
    drag(canvas, (25, 15), (28, 20))
    (moved,) = saved().shapes
    assert np.array_equal(rle.decode(moved.rle, 80, 60), np.roll(region, 10, axis=1))
    assert moved.points == [near([28, 20, 2]), [0, 0, 0]]


def test_a_mask_is_brushed_erased_filled_and_undone(tmp_path, opened):
    given = np.zeros((60, 80), np.uint8)
    given[:10] = 255
    records, pictures = [Record("a.png", mask=Mask("m.png", "binary", "crack"))], {"m.png": given, "a.png": scene(0)}
    project = make_project(tmp_path, records, "segment", ["background", "crack", "stain"], pictures)
    source = (tmp_path / "source/m.png").read_bytes()
    _, canvas, saved = opened(project)

    def mask():
        stored = masks.class_mask(saved(), {"background": 0, "crack": 1, "stain": 2})
        assert np.array_equal(stored, canvas.mask_indices)
        return stored

    press("2")
    drag(canvas, (10, 30), (40, 30))
    press("E")
    drag(canvas, (60, 0), (60, 12))
    press("P", "1")
    for corner in ((50, 40), (70, 40), (70, 55), (50, 55)):
        click_image(canvas, *corner)
    press("Return")
    assert mask()[[30, 38, 5, 5], [25, 25, 60, 20]].tolist() == [2, 0, 0, 1]
    assert np.count_nonzero(mask()[35:]) == 20 * 15
    press("Ctrl+Z", "Ctrl+Z", "Ctrl+Z")
    assert np.array_equal(mask(), given // 255)
    assert (tmp_path / "source/m.png").read_bytes() == source


def test_a_missing_file_is_named_and_cannot_be_drawn_on(tmp_path, opened):
    project = make_project(tmp_path, boxed(2), "detect")
    (tmp_path / "source/00.png").unlink()
    _, canvas, saved = opened(project)
    assert "00.png cannot be read: the file is missing" in canvas.message
    press("Insert", "D")
    assert len(saved().shapes) == 2
    assert canvas.ready and not canvas.message


def cracked_and_stained(tmp_path):
    given = np.zeros((60, 80), np.uint8)
    given[:10] = 255
    names = {"a.png": "stain", "b.png": "crack", "c.png": "crack"}
    records = [Record(name, mask=Mask("m.png", "binary", label)) for name, label in names.items()]
    pictures = {"m.png": given} | {name: scene(number) for number, name in enumerate(names)}
    return make_project(tmp_path, records, "segment", ["background", "crack", "stain"], pictures)


def test_the_brush_takes_the_class_of_each_mask_until_one_is_chosen(tmp_path, opened, settle):
    page, canvas, _ = opened(cracked_and_stained(tmp_path))
    assert canvas.label == page.viewer.inspector.classes.value() == "stain"
    for keys, expected in ((["D"], "crack"), (["2", "D"], "stain")):
        press(*keys)
        settle(page)
        assert canvas.label == page.viewer.inspector.classes.value() == expected


def test_a_mask_is_painted_by_keyboard_alone(tmp_path, opened):
    page, canvas, saved = opened(cracked_and_stained(tmp_path))
    press("Space")
    QTest.keyPress(canvas, Qt.Key.Key_Space)
    press(*["Right"] * 8)
    QTest.keyRelease(canvas, Qt.Key.Key_Space)
    reach = round(8 * 12 / canvas.scale)
    painted = masks.class_mask(saved(), {"background": 0, "stain": 2})
    assert painted[30, [30, 40, 40 + reach, 46 + reach]].tolist() == [0, 2, 2, 0]
    press("P", "1", *["Down"] * 6, "Space", *["Down"] * 6, "Space", *["Left"] * 12, "Space", "Return")
    filled = np.count_nonzero(masks.class_mask(saved(), {"crack": 1, "stain": 2}) == 1)
    assert filled == pytest.approx(72 * 144 / 2 / canvas.scale**2, rel=0.2)
    press("Esc", "Right")
    assert page.viewer.record.id == 2


def test_brushing_over_polygons_turns_them_into_the_mask(tmp_path, opened):
    shape = Shape("crack", [10, 10, 30, 30], polygons=[[10, 10, 30, 10, 30, 30, 10, 30]])
    _, canvas, saved = opened(
        make_project(tmp_path, [Record("a.png", shapes=[shape])], "segment", ["background", "crack"])
    )
    press("E")
    drag(canvas, (20, 5), (20, 35))
    assert masks.class_mask(saved(), {"background": 0, "crack": 1})[20, [12, 20]].tolist() == [1, 0]
    assert not saved().shapes and not canvas.shapes
    press("Ctrl+Z")
    assert saved().shapes == canvas.shapes == [shape]


def test_the_class_list_follows_the_selected_object(tmp_path, opened):
    page, canvas, _ = opened(make_project(tmp_path, boxed(1), "detect"))
    for point, name in (((20, 20), "nut"), ((55, 30), "bolt")):
        click_image(canvas, *point)
        assert page.viewer.inspector.classes.value() == name
