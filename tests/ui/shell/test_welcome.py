import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QFileDialog

import lenscast
from lenscast.core import home
from lenscast.datasets.synthetic.example import draw_example
from lenscast.project import trust
from lenscast_ui.preferences import preferences, remember
from lenscast_ui.welcome.dialogs import ADD, NEW
from lenscast_ui.widgets.buttons import Select
from support.data_files import unchecked_import
from support.drawing import draw_shapes
from support.gestures import choose, click, drop, words


@pytest.fixture
def imported(window, until):
    def wait():
        until(lambda: window.importer.busy)
        until(lambda: not window.importer.busy)
        return window.view and window.view.workspace.project

    return wait


def test_the_example_is_the_same_each_time_and_imports_cleanly(tmp_path):
    first, second = (draw_example(tmp_path / name, each=3) for name in "ab")
    files = sorted(path.relative_to(first) for path in first.rglob("*.jpg"))
    assert len({(first / file).read_bytes() for file in files}) == 15
    assert all((first / file).read_bytes() == (second / file).read_bytes() for file in files)
    assert len(lenscast.import_data(first, tmp_path / "project").classes) == 5


@pytest.mark.full
def test_one_click_gives_the_example_as_a_project(window, imported):
    click(window.welcome.example_button)
    assert imported().index.count() == 300


def test_an_empty_folder_is_named_and_leaves_nothing(window, imported, tmp_path):
    (tmp_path / "<b>nothing").mkdir()
    drop(window.welcome.zone, tmp_path / "<b>nothing")
    assert imported() is None
    assert window.banner.tone == "error" and "<b>nothing" in words(window.banner)
    assert not list(home.projects_folder().glob("*"))


def test_a_drop_on_any_page_adds_to_the_project_or_starts_another(
    window, project, open_page, imported, answer, tmp_path
):
    more = shutil.make_archive(tmp_path / "more", "zip", draw_shapes(tmp_path / "more", {"disc": 4, "ring": 5}, seed=1))
    answer(ADD)
    assert drop(open_page(window, project, "export"), more)
    merged = imported()
    assert (merged.folder, merged.index.count(), merged.classes[-1]) == (project.folder, 45, "ring")

    answer(NEW)
    drop(window.view.rail, more)
    other = imported()
    assert (window.windowTitle(), other.index.count()) == ("more - Lenscast", 9)
    assert preferences().recent == [other.folder, project.folder]


def test_a_table_asks_which_column_to_predict(window, imported, answer, tmp_path):
    rows = "".join(f"{row},{row * 3 % 7},{row * 2.5}\n" for row in range(40))
    (tmp_path / "houses.csv").write_text(f"rooms,price,area\n{rows}")
    asked = answer("Import", lambda dialog: choose(dialog.findChild(Select), "price"))
    drop(window.welcome.zone, tmp_path / "houses.csv")
    made = imported()
    assert "predict" in asked[0]
    assert (made.task, made.details["target"]) == ("regress", "price")
    assert window.view.go("train").primary.isEnabled()


def test_the_format_can_be_overridden(window, imported, answer, tmp_path):
    source = draw_shapes(tmp_path / "shapes", 3)
    answer("Import", lambda dialog: (dialog.take([source]), choose(dialog.format, "images")))
    answer("Import")  # images without labels suit every task
    click(window.welcome.options_button)
    made = window.view.workspace.project if window.view else imported()
    assert (made.index.count(), made.classes) == (9, [])


def test_data_read_as_another_task_gets_that_tasks_pages(window, imported, until, tmp_path):
    source = draw_shapes(tmp_path / "shapes", 3)
    drop(window.welcome.zone, source)
    assert imported().task == "classify"
    window.view.workspace.import_requested.emit(None, {"task": "detect", "format": "images"})
    assert imported().task == "detect" and window.view.rail.project.note == "Object detection"
    assert window.view.go("train").workspace.project.task == "detect"


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 1, "recent": 3, "scheme": null, "geometry": ""}'])
def test_damaged_preferences_are_started_afresh(text):
    remember(scheme="dark")
    assert preferences().scheme == "dark"
    (home.settings_folder() / "window.json").write_text(text)
    assert (preferences().scheme, preferences().recent) == (None, [])


def test_recent_projects_open_and_a_lost_one_can_be_forgotten(new_window, project, tmp_path):
    remember(recent=[tmp_path / "gone.lenscast", project.folder])
    window = new_window()
    click(window.welcome.recent[tmp_path / "gone.lenscast"])
    click(window.banner.buttons["Remove from the list"])
    assert preferences().recent == [project.folder]
    window.welcome.recent[project.folder].click()
    assert window.windowTitle() == "shapes - Lenscast"


def test_a_project_with_a_bad_setting_says_so_and_stays_closed(window, project):
    with (project.folder / "project.toml").open("a") as file:
        file.write("\n[config.core]\nsead = 1\n")
    window.open(project.folder / "project.toml")
    assert window.view is None and "core.seed" in words(window.banner)


def test_moved_images_are_asked_for(window, project, until, tmp_path, monkeypatch):
    moved = (tmp_path / "shapes").rename(tmp_path / "elsewhere")
    window.open(project.folder)
    until(lambda: window.banner.buttons)
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(moved))  # the system's own dialog
    before = window.view
    click(window.banner.buttons["Find them"])
    until(lambda: window.view is not before)
    assert all(os.path.isfile(record.path) for record in project.index.records())  # noqa: PTH113


def test_labels_follow_pictures_that_changed_while_the_project_was_closed(window, project, until):
    one, other = project.index.get(project.index.ids()[:2])
    Path(one.path).replace(other.path)
    window.open(project.folder)
    until(lambda: [record.path for record in project.index.get([one.id, other.id])] == [other.path])
    until(lambda: not window.importer.busy)


def test_an_import_that_was_cut_off_can_be_finished(window, until, imported, tmp_path):
    project = unchecked_import(draw_shapes(tmp_path / "shapes", 10), tmp_path / "project")
    window.open(project.folder)
    until(lambda: window.banner.buttons)
    click(window.banner.buttons["Finish it"])
    counts = imported().index.split_counts()
    assert counts["val"] > 0 and counts["train"] + counts["val"] == 30


def test_a_projects_code_waits_for_trust(window, project, open_page, until, answer):
    (project.folder / "config.py").write_text("raise SystemExit('it ran')")
    asked = answer("Not now")
    page = open_page(window, project, "train")
    assert "config.py" in until(lambda: asked)[0]
    answer("Not now")
    click(page.primary)
    assert not lenscast.Run.all(project) and not trust.is_trusted(project)

    window.close_project()
    asked = answer("Trust")
    window.open(project.folder)
    until(lambda: asked and trust.is_trusted(project))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be without a display")
def test_without_a_display_there_is_a_message_and_no_abort():
    bare = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")}
    result = subprocess.run([sys.executable, "-m", "lenscast_studio"], env=bare, capture_output=True, text=True)
    assert result.returncode == 2 and "no display" in result.stderr


def test_rendered_text_starts_a_project_and_joins_it(window, until):
    def render(button):
        def confirm():
            dialog = QApplication.activeModalWidget()
            if dialog and dialog.render_button.isEnabled():
                dialog.choices.count.setValue(12)
                if not window.view:
                    dialog.choices.pattern.setText("[0-7]{4}")
                if dialog.render_button.isEnabled():
                    timer.stop()
                    click(dialog.render_button)

        timer = QTimer(interval=50, timeout=confirm)
        timer.start()
        click(button)
        until(lambda: not timer.isActive())

    render(window.welcome.render_button)
    until(lambda: window.view and window.view.page and not window.importer.busy)
    project = window.view.workspace.project
    assert (project.task, project.index.count()) == ("text-recognize", 12)
    assert project.config.datasets.pattern == preferences().pattern == "[0-7]{4}"
    render(window.view.page.render_button)
    until(lambda: project.index.count() == 24 and not window.importer.busy)
