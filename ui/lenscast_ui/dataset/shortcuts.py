"""The dialog that lists the Data page's keyboard shortcuts."""

from PySide6.QtWidgets import QWidget

from lenscast.datasets.answer_proposals import can_propose
from lenscast.project import Project
from lenscast_ui.dataset.editor.toolbox import TOOLS
from lenscast_ui.dataset.label_editing import is_tabular, label_editing
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import STRETCH, column, form, row
from lenscast_ui.widgets.text import Text


def show_shortcuts(parent: QWidget, project: Project) -> None:
    """List only the shortcuts that work with the project's kinds of input and label."""
    editing, images = label_editing(project), not is_tabular(project)
    proposes = images and can_propose(project)
    tools = [TOOLS[name] for name in editing.tools]
    tool_names = ", ".join(tool.title for tool in tools).capitalize()
    assign = "Add or remove" if editing.toggles else "Assign"
    sections: dict[str, list[tuple[str, str, object]]] = {
        "Browsing and labelling": [
            ("Shift or Ctrl, and a click", "Select several", True),
            ("Ctrl+A", "Select all", True),
            ("Enter", "Open the image", images),
            ("1 to 9, 0", f"{assign} the class with that key", editing.classes),
            ("L", f"{assign} a class by name", editing.classes),
            ("E", "Label as none of them", editing.toggles),
            ("F2", "Type the text", editing.text),
            ("T, V, Shift+T", "Move to train, validation, test", True),
            ("X", "Exclude, or include again", True),
            ("H", "Hide or show the labels", editing.marks_image),
            ("Ctrl+Z, Ctrl+Shift+Z", "Undo, redo", True),
            ("Ctrl+F", "Search", True),
            ("G", "Find similar", images),
            ("N", "Next group of look-alikes", editing.classes == "sample"),
        ],
        "Editing an image": [
            ("A, D", "Previous, next image", images),
            ("Wheel, +, -, F", "Zoom, fit", images),
            ("I", "Brightness and contrast", images),
            ("Right button", "Pan", images),
            (", ".join(tool.key for tool in tools), tool_names, tools),
            (
                "[ and ]",
                "Smaller, larger brush or outline" if "brush" in editing.tools else "Smaller, larger outline",
                tools,
            ),
            ("Shift and a click", "Take away from an outline", tools),
            ("Enter, Backspace, Esc", "Keep an outline, take a click back, drop it", tools),
            ("Shift+K", "Name the keypoints and bones", "keypoints" in editing.tools),
            ("N", "Select the next object", tools),
            ("Insert", "Add a box", editing.draws_objects),
            ("C", "Copy the objects to the next image", editing.draws_objects),
            ("Delete", "Remove the selected objects", tools),
            ("Arrows, Shift+arrows", "Move, resize them", tools),
            ("Q, E", "Turn them; with Shift, by 10°", editing.rotates),
            ("Space, arrows, Space", "Show a pointer, move it, click", tools),
            ("Esc", "Back to the grid", images),
        ],
        "Reviewing proposals": [
            ("Ctrl+G", "Suggest", proposes),
            ("Y, R", "Accept, reject, and move on", proposes),
            ("Shift+Y, Shift+R", "The same, and stay on the image", proposes and tools),
            ("J, Shift+J", "Select the next, previous one", proposes and tools),
            ("Comma, full stop", "Show more, fewer proposals", proposes),
        ],
    }
    columns = column(gap=8), column(gap=8)
    for number, (heading, shortcuts) in enumerate(sections.items()):
        if lines := [(keys, Text(action)) for keys, action, applies in shortcuts if applies]:
            columns[number % 2].addLayout(column(Text(heading, "strong"), form(*lines), 6))
    parts = [column(each, STRETCH) for each in columns if each.count()]
    dialog = Dialog(parent, "Keyboard shortcuts", "", 4, row(*parts, gap=40), answers=(), cancel="Close")
    dialog.setMinimumWidth(dialog.sizeHint().width())  # on a small screen, Qt would cut the texts short
    dialog.ask()
