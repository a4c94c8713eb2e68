"""Release 0.1.0 imported a multi-page file as one sample. Its edits move to the pages when it is imported again."""

from pathlib import Path

import pytest
from PIL import Image

from lenscast.core import image_pages
from lenscast.datasets import edits
from lenscast.labels.records import Shape
from support.data_files import reimport
from support.drawn_projects import scene

PAGES = [f"stack_page000{number}.png" for number in (1, 2, 3)]


@pytest.fixture
def old_project(load, data, monkeypatch):
    def make(folder, **choices):
        (data / folder).mkdir(parents=True)
        first, *others = (Image.fromarray(scene(seed)) for seed in range(3))
        first.save(data / folder / "stack.tif", save_all=True, append_images=others)
        with monkeypatch.context() as patch:
            patch.setattr(image_pages, "pages_of", lambda path: [])
            found = load({f"{folder}/{seed}.png": scene(seed) for seed in range(5, 9)}, **choices)
        found.project.index.db.execute("UPDATE samples SET thumbnail = NULL")  # that release stored none
        return found.project, found.records["stack.tif"].id

    return make


def pages(project):
    found = {Path(record.path).name: record for record in project.index.records()}
    return [found[name] for name in PAGES if name in found]


def test_the_class_split_and_exclusion_reach_every_page_and_can_be_undone(old_project):
    project, stack = old_project("good")
    edits.set_label(project, [stack], "bad")
    edits.move_to_split(project, [stack], "test")
    edits.exclude(project, [stack])
    assert not pages(reimport(reimport(project))) and project.index.count() == 4
    edits.undo(project)
    assert [(page.label, page.split) for page in pages(project)] == [("bad", "test")] * 3
    edits.undo(project), edits.undo(project)
    assert [page.label for page in pages(project)] == ["good"] * 3 and "test" not in project.index.split_counts()


def test_drawn_objects_go_to_the_first_page(old_project):
    project, stack = old_project("images", task="detect")
    edits.set_shapes(project, [stack], shapes := [Shape("dent", [1, 2, 30, 40])])
    assert [page.shapes for page in pages(reimport(reimport(project)))] == [shapes, None, None]
    assert pages(project)[0].id == stack and project.classes == ["dent"]
    edits.undo(project)
    assert [page.shapes for page in pages(project)] == [None] * 3
