"""Dialogs and pages on a screen of 1132 x 640, and the ways between them."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from lenscast.datasets import edits, proposals
from lenscast.datasets.proposals import Batch, Proposal
from lenscast.labels.records import Record
from lenscast_ui.welcome.dialogs import ADD, SourceDialog
from lenscast_ui.widgets.panels import Collapsible
from support.drawn_projects import classified, make_project
from support.gestures import click


def test_an_excluded_image_with_every_tool_does_not_widen_the_window(tmp_path, window, open_page, until):
    project = make_project(tmp_path, [Record("a.png"), Record("b.png")], "segment", ["background", "pit"])
    edits.exclude(project, [1])
    window.resize(1132, 640)
    page = open_page(window, project, "data")
    page.reveal(sample=1)
    until(lambda: page.viewer.excluded.isVisible() and not page.busy())
    assert window.size().toTuple() == (1132, 640)


def test_the_import_dialog_grows_for_its_options_and_enter_imports(tmp_path, window, project, until):
    dialog = SourceDialog(window, [tmp_path], project)
    dialog.show()
    click(dialog.findChild(Collapsible).button)
    until(lambda: dialog.masks.visibleRegion().boundingRect().height() >= dialog.masks.sizeHint().height())
    QTest.keyClick(dialog.focusWidget(), Qt.Key.Key_Return)
    assert dialog.answer == ADD


def test_another_page_can_open_the_review_of_new_proposals(tmp_path, window, open_page, until):
    project = make_project(tmp_path, [*classified(cat=1, dog=1), Record("new.png")])
    page = open_page(window, project, "evaluate")
    proposals.store(project, Batch("a run", project.classes, {3: [Proposal(0.9, "cat")]}))
    page.workspace.announce_data()
    page.workspace.go("data", state="proposed")
    until(lambda: window.view.page.browser.view.ids.tolist() == [3] and window.view.page.browser.bar.isVisible())
