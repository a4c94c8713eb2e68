import gc
import json
import os
import sys
from pathlib import Path

import psutil
import pytest

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["PYSIDE6_OPTION_LAZY"] = "0"  # as `app.launch` sets it
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # tests run side by side, so no thread may spin


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow checks")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="slow; run with --full"))


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets that docs/figures.md describes."""
    if not os.environ.get("LENSCAST_DATA"):
        pytest.skip("set LENSCAST_DATA to the folder of public data sets")
    return Path(os.environ["LENSCAST_DATA"]).resolve(strict=True)


@pytest.fixture(autouse=True)
def few_open_files():
    """Earlier tests' projects stay open until they are collected, and pymodbus and paho take no socket past 1,023."""
    if os.name == "posix" and psutil.Process().num_fds() > 400:
        gc.collect()


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory):
    """Keeps tests, and the processes that they start, out of the user's settings and projects."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LENSCAST_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Class folders that tests may read but not change."""
    from support.drawing import draw_shapes

    return draw_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture
def shapes_project(shapes, tmp_path):
    import lenscast

    return lenscast.import_data(shapes, tmp_path / "shapes")


@pytest.fixture(scope="session")
def fitted_run(shapes, tmp_path_factory):
    """A real run that knows the shapes. Tests may export it, but not change it."""
    import lenscast
    from support.drawing import QUICK

    project = lenscast.import_data(shapes, tmp_path_factory.mktemp("fitted"))
    return lenscast.train(project, settings=QUICK | {"core.epoch_num": 0})


@pytest.fixture
def lenscast_(monkeypatch, capfd):
    """Runs the command in this process, and gives its status, its output and its messages."""
    from lenscast_studio.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lenscast", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capfd.readouterr()
        return ended.value.code, json.loads(printed.out) if "--json" in arguments else printed.out, printed.err

    return run
