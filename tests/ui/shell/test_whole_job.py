import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

import lenscast
from support.drawing import QUICK, draw_shape, draw_shapes
from support.gestures import click, drop, words


def test_from_a_dropped_folder_to_a_proven_model(qtbot, window, until, tmp_path):
    source = draw_shapes(tmp_path / "förms [new]", 30)
    (source / "bar" / "empty.png").touch()
    assert drop(window.welcome.zone, source)
    until(lambda: window.view and not window.importer.busy)
    steps = window.view.rail.steps
    assert window.windowTitle() == "förms [new] - Lenscast"
    until(lambda: steps["data"].note.startswith("90 images"))
    until(lambda: window.view.page and window.view.page.key == "data")

    click(steps["train"])
    until(lambda: window.view.page.key == "train")
    train = window.view.page
    click(train.choices.presets["fast"])
    click(train.choices.expert_button)
    until(lambda: "cast.max_loss" in train.expert.fields)
    click(train.expert.fields["backbones.pretrained"].editor)
    typed = {key: QUICK[key] for key in ("backbones.name", "core.image_size")}
    for key, value in (typed | {"core.epoch_num": 12, "core.train_batch_size": 8}).items():
        qtbot.keyClicks(train.expert.fields[key].editor, str(value))
        qtbot.keyClick(train.expert.fields[key].editor, Qt.Key.Key_Return)
    click(train.primary)
    assert window.view.workspace.training
    until(lambda: not train.controller.live)

    run, monitor = train.controller.run, train.panel.monitor
    assert (run.status, monitor.badge.text()) == ("finished", "Finished"), words(train)
    assert run.config.core.preset == "fast" and run.metrics["accuracy"] > 0.8
    assert monitor.score.value.text() == f"{run.metrics['accuracy']:.1%}"
    assert len(monitor.loss.curves["training"].series) == len(monitor.rate.curves["rate"].series) == 12 * 9
    assert monitor.scores.curves["validation"].series.y.max() == run.metrics["accuracy"]
    assert "CPU" in monitor.about.text() or "cuda" in monitor.about.text() or "mps" in monitor.about.text()

    until(lambda: "Evaluate" in train.banner.buttons and train.banner.buttons["Evaluate"].isVisible())
    click(train.banner.buttons["Evaluate"])
    assert window.view.page.key == "evaluate"
    until(lambda: monitor.score.value.text() in words(window.view.page))

    click(steps["export"])
    until(lambda: window.view.page.key == "export" and window.view.page.primary.isEnabled())
    export = window.view.page
    click(export.primary)
    until(lambda: export.step != "working")
    proof = export.results.proof
    assert proof.badge.text() == "Verified", words(export)
    assert [stat.value.text() for stat in proof.stats[:2]] == ["100.0%", monitor.score.value.text()]
    until(lambda: steps["export"].note == "ONNX, verified")

    (file,) = run.project_folder.glob("exports/*/model.onnx")
    assert onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"]).get_outputs()[0].shape[1] == 3
    draw_shape("disc", np.random.default_rng(99)).save(tmp_path / "unseen.png")
    assert lenscast.predict(file.parent, tmp_path / "unseen.png")[0]["label"] == "disc"

    click(export.copy_button)
    copied = shlex.split(QApplication.clipboard().text())
    assert copied[:2] == ["lenscast", "export"] and Path(copied[2].strip('"')) == run.folder


def test_the_window_with_every_page_loads_no_torch(project):
    script = """
import sys
from pathlib import Path
from PySide6.QtWidgets import QApplication
from lenscast_studio.app import open_window
from lenscast_studio.pages import PAGES

app = QApplication([])
import lenscast_studio.window
assert not {"numpy", "pydantic"} & sys.modules.keys()  # the first page would wait for them
window = open_window(Path(sys.argv[1]))
while not window.view:
    app.processEvents()
for key in PAGES:
    window.view.go(key)
    app.processEvents()
    assert window.minimumSizeHint().width() <= 1280 and window.minimumSizeHint().height() <= 680, key
window.close()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, project.folder], check=True, timeout=120)
