"""What a person does on the Data page, as real events."""

from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
SHIFT, CTRL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier


def press(*keys):
    """Keys such as '2' or 'Ctrl+Z', sent to whatever has the focus."""
    for key in keys:
        combination = QKeySequence(key)[0]
        QTest.keyClick(QApplication.focusWidget(), combination.key(), combination.keyboardModifiers())


def type_text(text):
    QTest.keyClicks(QApplication.focusWidget(), text)


def click_cell(view, position, modifiers=PLAIN):
    assert view.isVisible()
    QTest.mouseClick(view.viewport(), LEFT, modifiers, view.cell_rect(position).center())


def click_choice(choices, value):
    click_cell(choices, [choice.value for choice in choices.choices].index(value))


def open_tab(page, name):
    names = [page.tabs.tabText(tab).partition(" (")[0] for tab in range(page.tabs.count())]
    QTest.mouseClick(page.tabs, LEFT, PLAIN, page.tabs.tabRect(names.index(name)).center())
    QApplication.processEvents()


def tile_colour(qtbot, grid, position):
    grid.grab()
    qtbot.waitUntil(lambda: not grid.pictures.busy())
    return grid.viewport().grab().toImage().pixelColor(grid.cell_rect(position).center() - QPoint(0, 20)).getRgb()[:3]


def spot(canvas, x, y):
    return canvas.view().map(QPointF(x, y)).toPoint()


def click_image(canvas, x, y, modifiers=PLAIN):
    QTest.mouseClick(canvas, LEFT, modifiers, spot(canvas, x, y))


def drag(canvas, *path, button=LEFT):
    """Through points of the image."""
    spots = [spot(canvas, *point) for point in path]
    QTest.mousePress(canvas, button, PLAIN, spots[0])
    for place in spots[1:]:
        QTest.mouseMove(canvas, place)
    QTest.mouseRelease(canvas, button, PLAIN, spots[-1])
