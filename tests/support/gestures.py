"""What a person does to the window, as real events."""

from PySide6.QtCore import QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel


def click(widget, at=None):
    assert widget.isVisible(), "a person could not see it"
    assert widget.isEnabled(), "a person could not press it"
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=at or widget.rect().center())


def drop(widget, *paths):
    """Drag files onto the middle of a widget. The events go to its window, which finds the taker as it would."""
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    place = QPointF(widget.mapTo(widget.window(), widget.rect().center()))
    rest = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    for event in (
        QDragEnterEvent(place, *rest),
        QDragMoveEvent(place, *rest),
        QDropEvent(place, *rest),
    ):
        QApplication.sendEvent(widget.window().windowHandle(), event)
    return event.isAccepted()


def choose(select, value):
    """Pick a value in a `Select`."""
    select.set_value(value)
    assert select.value() == value, "it is not on offer"
    select.activated.emit(select.currentIndex())


def words(widget):
    """All the text that labels show in a widget."""
    return "\n".join(label.text() for label in widget.findChildren(QLabel) if label.isVisible())


def pick(button, *texts):
    """Open a button's menu, and choose an entry, or an entry of one of its menus, with the keyboard."""

    def go_down():
        menu = button.menu()
        try:
            for text in texts:
                (action,) = (each for each in menu.actions() if each.text().startswith(text))
                menu.setActiveAction(action)
                QTest.keyClick(menu, Qt.Key.Key_Return)
                menu = action.menu()
        finally:
            button.menu().close()

    QTimer.singleShot(0, go_down)
    click(button)
    QApplication.processEvents()
