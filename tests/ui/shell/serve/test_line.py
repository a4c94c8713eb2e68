"""The live view, sending images back, capturing, and replacing the deployed model."""

import shlex

import cv2
import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import lenscast
from lenscast.datasets import proposals
from lenscast.serve.deployed import deployed_models
from lenscast.serve.line.kept_images import kept_images
from lenscast_ui.line.capture_dialog import CaptureDialog
from lenscast_ui.line.deploy_dialog import DeployDialog
from support import line
from support import tiny_bundles as tiny
from support.drawing import draw_boxes
from support.gestures import choose, click
from support.serve_gestures import export


def test_a_folder_is_watched_and_its_rejects_go_back_as_proposals(window, open_page, until, tmp_path):
    project = lenscast.import_data(draw_boxes(tmp_path / "boxes", 6), tmp_path / "boxes.lenscast")
    export(project, "inspect", line.inspector)
    window.resize(1132, 640)
    page, camera = open_page(window, project, "serve"), tmp_path / "camera"
    click(page.mode.buttons["live"])
    live = page.live
    assert not page.primary.isEnabled()
    live.picker.address.setText(str(camera))
    click(page.primary)
    until(lambda: not live.running)
    assert "is not a folder" in page.banner.message.text()
    camera.mkdir()
    click(page.primary)
    for name, picture, word in (("1.png", line.GOOD, "PASS"), ("2.png", line.BAD, "FAIL")):
        (camera / name).write_bytes(tiny.encoded(picture))
        until(lambda: live.verdict.word == word)  # noqa: B023
    assert (live.passed.value.text(), live.causes.causes, len(live.rejects.rejects)) == ("50.0%", [("red", 1)], 1)
    until(lambda: len(list(kept_images(live.records))) == 2)
    click(page.copy_button)
    assert shlex.split(QApplication.clipboard().text())[1:4] == ["watch", str(page.files.bundle), str(camera)]
    click(page.primary)
    until(lambda: not live.running)
    assert live.verdict.word == "Stopped"
    before = project.index.ids()
    click(live.send_back)
    until(lambda: "Added 2 images" in page.banner.message.text())
    assert window.size().toTuple() == (1132, 640)
    added = project.index.get(set(project.index.ids()) - set(before))
    assert [record.shapes for record in added] == [None, None]
    assert ["red"] in [
        [each.label for each in found] for found in proposals.pending(project, project.index.ids()).values()
    ]
    assert lenscast.collect(live.records, project).added == 0


def test_the_end_of_a_video_leads_to_its_records(window, project, open_page, until, tmp_path):
    export(project, "inspect", line.inspector)
    video = cv2.VideoWriter(str(tmp_path / "belt.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 64))
    for _ in range(3):
        video.write(np.zeros((64, 64, 3), np.uint8))
    video.release()
    page = open_page(window, project, "serve")
    click(page.mode.buttons["live"])
    page.live.picker.address.setText(str(tmp_path / "belt.avi"))
    click(page.primary)
    until(lambda: not page.live.running)
    assert "The video has ended" in page.banner.message.text() and "Show the files" in page.banner.buttons
    assert page.live.judged.value.text() == "3" and (page.live.records / "results.csv").is_file()


def test_space_takes_an_image_from_a_stream(window, project, open_page, until):
    page, port, before = open_page(window, project, "data"), line.free_port(), project.index.count()
    dialog = CaptureDialog(page, page.workspace)
    dialog.open()
    choose(dialog.picker.kind, "stream")
    dialog.picker.address.setText(f"http://127.0.0.1:{port}")
    with line.streaming(port, lambda: line.BAD):
        click(dialog.start)
        until(lambda: not dialog.image.image.isNull())
        QTest.keyClick(dialog.take, Qt.Key.Key_Space)
        until(lambda: dialog.count.text().startswith("1 image taken"))
        click(dialog.buttons["Done"])
        until(lambda: project.index.count() == before + 1 and not page.workspace.importing)
    assert project.index.get([max(project.index.ids())])[0].label is None


def test_a_model_is_compared_deployed_and_taken_back(window, open_page, until, tmp_path):
    for name in tiny.COLOURS:
        (tmp_path / "colours" / name).mkdir(parents=True)
        for number in range(10):
            picture = tiny.scene([(name, (0, 0, 40 + 20 * number, 180 - 15 * number))])
            (tmp_path / "colours" / name / f"{number}.png").write_bytes(tiny.encoded(picture))
    project = lenscast.import_data(tmp_path / "colours", tmp_path / "colours.lenscast")
    old = export(project, "old", lambda folder: tiny.classifier(folder, ["red", "green", "teal"]))
    new = export(project, "new", tiny.classifier)
    page = open_page(window, project, "serve")
    dialog = DeployDialog(page, page.project, page.builder.inventory.bundles)
    dialog.open()
    assert not dialog.compare.isEnabled()
    choose(dialog.model, old)
    click(dialog.deploy)
    until(lambda: dialog.text.text().startswith("old is deployed"))
    choose(dialog.model, new)
    click(dialog.compare)
    until(lambda: dialog.banner.isVisible())
    assert [dialog.images.item(0, place).text() for place in (1, 2, 3)] == ["blue", "teal", "blue"]
    until(lambda: not dialog.image.image.isNull() and dialog.deploy.isEnabled())
    click(dialog.deploy)
    until(dialog.back.isEnabled)
    assert deployed_models(project.folder) == [old, new]
    click(dialog.back)
    until(lambda: dialog.text.text().startswith("old is deployed"))
