import psutil
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

import lenscast
from lenscast.config import parse_assignments
from lenscast.config.layers import KEYS
from lenscast.runs.events import Ended
from lenscast.runs.lifecycle import create_run
from lenscast_ui.training import expert, run_controller
from support.drawing import QUICK
from support.gestures import click, words
from support.written_runs import log, started, steps, validated

ENDLESS = QUICK | {"core.epoch_num": 100_000, "core.save_seconds": 0.5}


@pytest.fixture
def page(window, project, open_page):
    return open_page(window, project, "train")


def steps_of(page):
    monitor = page.panel.monitor
    return monitor.loss.curves["training"].series.x.tolist() if page.controller.run else []


def type_in(qtbot, page, key, text):
    editor = page.expert.fields[key].editor
    editor.selectAll()
    qtbot.keyClick(editor, Qt.Key.Key_Delete)
    qtbot.keyClicks(editor, text)
    qtbot.keyClick(editor, Qt.Key.Key_Return)


@pytest.mark.full
def test_a_run_survives_a_pause_a_kill_and_the_windows_closing(window, new_window, project, page, until, answer):
    page.draft.set(ENDLESS)
    QTest.mouseDClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=page.primary.mapTo(window, QPoint(9, 9)))
    until(lambda: len(steps_of(page)) > 5)
    (run,) = lenscast.Run.all(project)  # the second click has not queued another
    click(page.pause_button)
    until(lambda: not page.controller.live)
    assert (page.controller.state, run.status, run.has_model) == ("paused", "stopped", True)

    paused_at = len(steps_of(page))
    click(page.resume_button)
    until(lambda: len(steps_of(page)) > paused_at + 5)
    page.controller.follower.process.kill()
    until(lambda: not page.controller.live)
    assert page.banner.tone == "error" and "The training process" in words(page.banner)
    assert window.isVisible() and run.status == "failed" and run.has_model

    killed_at = len(steps_of(page))
    click(page.resume_button)
    until(lambda: len(steps_of(page)) > killed_at + 5)
    process = psutil.Process(page.controller.follower.process.pid)
    answer("Cancel")
    assert not window.close()
    answer("Keep training")
    assert window.close()
    assert run.status == "running"

    later = new_window()
    later.open(project.folder)
    until(lambda: later.view.page and later.view.page.key == "train" and later.view.page.controller.live)
    page = later.view.page
    until(lambda: len(steps_of(page)) > killed_at + 5)
    click(page.stop_button)
    until(lambda: not page.controller.live)
    until(lambda: "best model is kept" in words(page.banner))
    assert steps_of(page) == list(range(1, len(steps_of(page)) + 1))  # no step is drawn twice
    process.wait(60)


@pytest.mark.full
def test_offline_the_user_can_train_from_scratch_and_stop_while_closing(
    window, page, until, answer, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no weights"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no weights"))
    page.draft.set(ENDLESS | {"backbones.name": "mobilenetv3", "backbones.pretrained": True})
    click(page.primary)
    until(lambda: not page.controller.live)
    assert "could not be downloaded" in words(page.banner)
    assert "Choose a weights file" in page.banner.buttons
    click(page.banner.buttons["Train from scratch"])
    until(lambda: steps_of(page))
    run, process = page.controller.run, page.controller.follower.process
    answer("Stop it")
    assert window.close()
    assert process.wait(120) == 0
    assert (run.status, run.has_model, run.config.backbones.pretrained) == ("stopped", True, False)


@pytest.mark.full
def test_a_hard_crash_shows_its_last_output_and_a_hung_run_can_be_forced(project, page, until, monkeypatch, answer):
    script = project.folder / "config.py"
    script.write_text("import os, sys\nprint('the driver gave up', file=sys.stderr, flush=True)\nos._exit(7)")
    answer("Trust")
    click(page.primary)
    until(lambda: not page.controller.live)
    assert "exit status 7. Its last output was: the driver gave up" in words(page.banner)

    script.write_text("import time\ntime.sleep(600)")
    page.controller._stop_timer.setInterval(run_controller._STOP_TIMEOUT_MS // 80)
    click(page.primary)
    until(lambda: page.controller.run.status == "running")
    click(page.stop_button)
    until(page.stop_button.isEnabled)
    click(page.stop_button)
    until(lambda: not page.controller.live)
    assert page.controller.run.status == "stopped" and page.resume_button.isVisible()


@pytest.mark.full
def test_a_second_run_waits_in_the_queue_and_is_then_followed(project, page, until):
    page.draft.set(ENDLESS)
    click(page.primary)
    until(lambda: steps_of(page))
    page.draft.set(QUICK | {"core.epoch_num": 200})
    click(page.primary)
    first, second = lenscast.Run.all(project)
    assert (page.controller.run.name, second.status) == (first.name, "new")
    click(page.stop_button)
    until(lambda: page.controller.run.name == second.name and page.controller.state == "finished")


def test_an_old_run_is_replayed_with_its_diagnosis(window, project, open_page, until):
    run = create_run(project)
    log(run, started(), *steps(1, 3000, lambda step: 1.001**step), validated(3000, 0.25, seconds=75))
    run.update(status="running")
    page = open_page(window, project, "train")
    until(lambda: "was interrupted" in words(page))
    assert len(steps_of(page)) == 3000 and page.resume_button.isVisible()
    assert all(text in words(page) for text in ("diverging", "25.0%", "1 min 15 s", "Interrupted"))

    log(run, Ended(status="failed", message="It broke.", details="Traceback"))
    window.view.workspace.go("train", run=run)
    until(lambda: "It broke." in words(page.banner))
    assert "Details" in page.banner.buttons


def test_the_expert_form_has_the_schema_and_refuses_a_bad_value(qtbot, project, page, until):
    click(page.choices.expert_button)
    until(lambda: list(KEYS)[-1] in page.expert.fields)
    assert {key for key in KEYS.keys() - page.expert.fields.keys() if not key.startswith("datasets.")} == {"loss.delta"}
    assert expert.HEADINGS.keys() <= page.expert.fields.keys()
    type_in(qtbot, page, "core.lr", "-1")
    click(page.primary)
    assert "core.lr cannot be -1" in words(page.banner) and not lenscast.Run.all(project)

    type_in(qtbot, page, "core.lr", "3e-4")
    type_in(qtbot, page, "core.net_omit_keys", '["fc", "head"]')
    assert page.draft.overrides == {"core.lr": 0.0003, "core.net_omit_keys": ["fc", "head"]}
    assert parse_assignments(page.command()[3::2]) == page.draft.overrides
    qtbot.keyClicks(page.expert.search, "PEAK learning")
    assert [key for key, field in page.expert.fields.items() if field.isVisible()] == ["core.lr"]
    click(page.expert.save_button)
    assert lenscast.Project(project.folder).config.core.lr == 0.0003 and not page.draft.overrides


def test_a_time_budget_and_a_network_reach_the_command(page, answer, monkeypatch):
    click(page.choices.presets["budget"])
    page.choices.minutes.setValue(2.5)

    def pick(dialog):
        assert [dialog.table.item(3, place).text() for place in (0, 2, 4)] == ["ResNet-18", "11.2 M", "Apache-2.0"]
        dialog.table.selectRow(3)
        click(dialog.weights_source.buttons["none"])

    answer("Use this backbone", pick)
    click(page.choices.network)
    wanted = "--minutes 2.5 --set backbones.name=resnet18 --set backbones.pretrained=false"
    assert " ".join(page.command()[2:]) == wanted


def test_training_again_takes_the_old_settings_whatever_the_project_has_become(window, project, page):
    project.configure({"core.seed": 3})
    old = create_run(project, {"core.preset": "fast", "core.ema": True})
    window.view.workspace.configure({"core.seed": None, "core.minutes": 9, "aug.chain": ""})
    window.view.workspace.go("train", again=old)
    assert page.choices.presets["fast"].isChecked()
    assert page.draft.create_run().config == old.config
    assert lenscast.Project(project.folder).config.core.minutes == 9
