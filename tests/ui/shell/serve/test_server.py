import json
import os
import shlex
import socket
import subprocess
import sys
from ast import literal_eval
from contextlib import suppress

import psutil
import pytest
from PySide6.QtWidgets import QApplication

import lenscast
from lenscast.serve import Client
from support import tiny_bundles as tiny
from support.gestures import click, drop, pick, words
from support.serve_gestures import export


@pytest.fixture
def start(until):
    def press(page):
        page.monitor.port.setValue(0)
        click(page.primary)
        until(lambda: page.server.state != "starting")
        assert page.server.state == "running", words(page.banner)
        return psutil.Process(page.server.process.processId())

    return press


def run_copied(page):
    """The answers that the two copied calls get."""
    click(page.monitor.curl)
    proxied = os.environ | {"http_proxy": f"{page.server.url}/no-proxy"}
    curl = subprocess.check_output(["sh", "-c", QApplication.clipboard().text()], env=proxied, timeout=120)
    click(page.monitor.python)
    python = subprocess.check_output([sys.executable, "-c", QApplication.clipboard().text()], text=True, timeout=120)
    return json.loads(curl), literal_eval(python)


def test_the_default_is_served_and_the_copied_calls_work(window, page, picture, start, until, answer):
    click(page.copy_button)
    newest = str(page.project.folder / "exports" / "find")
    assert shlex.split(QApplication.clipboard().text()) == ["lenscast", "serve", "--model", newest, "--port", "9292"]
    assert drop(page.preview, picture)
    until(lambda: page.preview.cards)
    process = start(page)
    for reply in run_copied(page):
        assert sorted(found["label"] for found in reply["objects"]) == ["green", "red"]
    until(lambda: page.monitor.answered.value.text() == "2")

    click(page.monitor.test)
    until(lambda: len(page.monitor.latencies.curves) == 2 and page.monitor.rates.curves["now"].series.y[-1] > 1)
    assert page.monitor.median.value.text().endswith(" ms") and page.monitor.failures.value.text() == "0"

    pick(page.builder.add, "Filter")
    click(page.outdated.buttons["Restart it"])
    until(lambda: page.server.state == "running")
    assert not process.is_running() and page.outdated.isHidden() and page.banner.isHidden()
    with Client(page.server.url) as client:
        assert list(client.predict(picture)["times_ms"]) == ["detect", "filter"]

    process = psutil.Process(page.server.process.processId())
    answer("Stop the server")
    assert window.close_project() and not process.is_running()


def test_a_table_is_tried_and_called_with_a_row(window, open_page, start, until, tmp_path):
    (tmp_path / "prices.csv").write_text("a,b,price\n" + "".join(f"{n + 0.5},1.5,{2 * n + 5.5}\n" for n in range(40)))
    project = lenscast.import_data(tmp_path / "prices.csv", tmp_path / "prices", target="price")
    export(project, "price", tiny.regressor)
    page = open_page(window, project, "serve")
    click(page.preview.sample_button)
    (card,) = until(lambda: page.preview.cards)
    assert page.preview.example.keys() == {"a", "b"}
    price = 2 * page.preview.example["a"] + 4.5
    assert float(card.summarize_answer.text()) == price
    start(page)
    assert [reply["value"] for reply in run_copied(page)] == [price] * 2


def test_a_busy_port_and_a_crash_are_told(page, start, until):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        page.monitor.port.setValue(busy.getsockname()[1])
        click(page.primary)
        until(lambda: "is in use" in words(page.banner))
    start(page).kill()
    until(lambda: "was killed" in words(page.banner))
    assert page.primary.text() == "Start the server"


def test_the_window_loads_no_runtime_and_its_server_ends_when_it_is_killed(project, picture, until):
    export(project, "find", tiny.detector)
    script = """
import os, sys, time
from pathlib import Path
from PySide6.QtWidgets import QApplication
from lenscast.project import Project
from lenscast_ui.serve.page import ServePage
from lenscast_ui.workspace import Workspace

def until(condition):
    while not condition():
        app.processEvents()
        time.sleep(0.05)

app = QApplication([])
page = ServePage(Workspace(Project(sys.argv[1])))
page.show()
until(page.primary.isEnabled)
page.preview.try_example(Path(sys.argv[2]))
page.monitor.port.setValue(0)
page.primary.click()
until(lambda: page.preview.cards and page.monitor.answered.value.text() == "0")
print({"torch", "onnx", "onnxruntime", "starlette"} & sys.modules.keys(), flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script, project.folder, picture], stdout=subprocess.PIPE) as window:
        try:
            assert window.stdout.readline().strip() == b"set()"
            children = psutil.Process(window.pid).children()
            assert any("lenscast.serve" in child.cmdline() for child in children)
        finally:
            window.kill()

    def has_ended(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    until(lambda: all(map(has_ended, children)))
