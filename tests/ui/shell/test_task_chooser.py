"""Choosing and changing the task, and taking data out again."""

import pytest
from PySide6.QtCore import Qt

import lenscast
from lenscast.core import home
from lenscast.labels.task_spec import TASKS
from lenscast_ui.welcome.project_state import COVER
from lenscast_ui.welcome.task_chooser import TaskDialog
from support.data_files import files
from support.data_gestures import open_tab
from support.gestures import click, drop, words
from support.videos import moving_part, write_video


@pytest.fixture
def rested(window, until):
    return lambda: until(lambda: not window.importer.busy and window.view and window.view.page)


def test_a_dropped_video_asks_for_the_task_and_gets_a_thumbnail(window, answer, until, rested, tmp_path):
    video = write_video(tmp_path / "belt.mp4", moving_part(0, 6))
    asked = answer("Cancel")
    drop(window.welcome.zone, video)
    until(lambda: asked and not window.importer.busy)
    assert "What do you want to find out?" in asked[0] and not list(home.projects_folder().glob("*"))
    answer("Import", lambda dialog: click(dialog.cards["detect"]))
    drop(window.welcome.zone, video)
    project = rested().project
    assert (project.task, project.index.count()) == ("detect", 6)
    until((project.folder / COVER).exists)
    window.close_project()
    until(lambda: not window.welcome.recent[project.folder]._picture.isNull())


def test_every_task_has_a_card_that_the_keyboard_reaches(qtbot, window, until):
    dialog = TaskDialog(window, "", list(TASKS), "Import", {"segment": "It needs outlines."})
    dialog.show()
    dialog.activateWindow()
    until(dialog.cards["classify"].hasFocus)
    assert not dialog.grab().isNull() and dialog.width() <= 1132 and dialog.height() <= 640
    assert not dialog.cards["segment"].isEnabled()
    qtbot.keyClick(dialog.cards["classify"], Qt.Key.Key_Right)
    second = list(dialog.cards.values())[1]
    assert second.isChecked()
    qtbot.keyClick(second, Qt.Key.Key_Return)
    assert dialog.answer == "Import"


def test_an_import_is_undone_and_a_source_removed(window, project, open_page, answer, until, tmp_path):
    lenscast.import_data(files(tmp_path / "more", ["bird/a.png", "fish/b.png"]), project.folder)
    page = open_page(window, project, "data")
    open_tab(page, "Import")
    until(lambda: len(page.imports.remove_buttons) == 2 and page.imports.undo_button.isEnabled())
    asked = answer("Undo the import")
    click(page.imports.undo_button)
    until(lambda: len(page.imports.remove_buttons) == 1 and not window.importer.busy)
    assert "“more”" in asked[0] and "2 samples left" in words(window.banner) and "bird" not in page.project.classes
    remove = until(
        lambda: [each for each in page.imports.remove_buttons.values() if each.isVisible() and each.isEnabled()]
    )
    answer("Remove")
    click(remove[0])
    until(lambda: not page.imports.remove_buttons and not window.importer.busy)
    until(lambda: not page.imports.undo_button.isEnabled())
    assert project.index.count() == 0
