"""Pages say what to do next, and show what is true now."""

from PySide6.QtWidgets import QApplication

import lenscast
from lenscast.core.nvidia import UnusedGpu
from lenscast.datasets import edits, proposals, queries
from lenscast.doctor import Device
from lenscast_ui.dataset.page import DataPage
from lenscast_ui.training import basic_settings
from lenscast_ui.training.page import TrainPage
from support.drawing import draw_shapes
from support.gestures import click, words


def test_the_data_page_leads_to_labelling_until_there_is_a_label(tmp_path, show_page, until):
    images = draw_shapes(tmp_path / "shapes", 2) / "disc"
    project = lenscast.import_data(images, tmp_path / "parts.lenscast", task="classify", format="images")
    page, opened = show_page(DataPage, project), []
    page.workspace.navigated.connect(lambda key, _: opened.append(key))
    until(lambda: page.primary.text() == "Start labelling" and not page.busy())
    click(page.primary)
    assert page.viewer.isVisible() and not opened

    edits.add_class(project, "disc")
    assert proposals.add(project, {project.index.ids()[0]: {"label": "disc", "score": 0.9}}, "a run")
    page.workspace.announce_data()
    until(lambda: page.primary.text() == "Start reviewing")

    lenscast.import_data(draw_shapes(tmp_path / "sorted", 2, seed=1), project.folder)
    page.workspace.announce_data()
    until(lambda: page.primary.text() == "Continue to Train")
    click(page.primary)
    assert opened == ["train"]


def test_the_quick_model_leaves_the_processor_to_training(tmp_path, project, show_page, until):
    page = show_page(DataPage, project)
    assistant = page.proposals.assistant
    until(lambda: page.subtitle.text() and not page.busy())
    assistant.refitting = True
    assistant._refit()
    assert not assistant.busy(), "every image has a label"

    lenscast.import_data(draw_shapes(tmp_path / "new", 1, seed=1), project.folder, task="classify", format="images")
    assistant.note_counts(queries.count(project))
    assistant._refit()
    assert assistant.busy()
    page.workspace.set_training(True)
    until(lambda: not assistant.busy())
    assert not queries.count(project).states["proposed"] and not page.banner.isVisible()


def test_an_unused_gpu_is_explained_and_its_fix_is_copied(project, show_page, monkeypatch):
    reason, command = "The RTX 4060 is not used, because this PyTorch was built without CUDA.", 'pip install "torch"'
    cpu = Device(name="cpu", description="CPU", precision="fp32", tested=True, unused_gpu=UnusedGpu(reason, command))
    monkeypatch.setattr(basic_settings, "_known_devices", {"cpu": cpu})
    settings = show_page(TrainPage, project).choices
    assert reason in words(settings) and command not in words(settings)
    click(settings.gpu_button)
    assert QApplication.clipboard().text() == command
    QApplication.activeModalWidget().close()
