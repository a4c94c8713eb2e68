"""Lenscast as it is installed: a new environment, and a user who has only a screen, a mouse and a keyboard."""

import os
import shutil
import subprocess
import sys
import time
import tomllib
import venv
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import psutil
import pytest
from PIL import ImageColor, ImageGrab

import lenscast
from lenscast_resources import FOLDER
from support.drawing import QUICK

needs_screen = pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb, xdotool")

_ACCENT = tomllib.loads((FOLDER / "themes" / "colours.toml").read_text("utf-8"))["light"]["accent"]
_DOT_IN_THE_LOGO = "#ffd166"


def new_environment(folder):
    """Gives its Python."""
    venv.create(folder)
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def pip(python, *arguments):
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "--quiet", *arguments], check=True, timeout=900)


def environment_of_a_stranger(home):
    """Nothing in it leads to this checkout, or to this user's settings."""
    home.mkdir(exist_ok=True)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "QT_", "XDG_"))}
    kept.pop("WAYLAND_DISPLAY", None)
    return kept | {"HOME": str(home), "LENSCAST_HOME": str(home), "PATH": os.defpath, "HF_HUB_OFFLINE": "1"}


def processes_of(home):
    """Also those that have lost their parent."""
    everyone = psutil.process_iter(["environ"])
    return [each for each in everyone if (each.info["environ"] or {}).get("LENSCAST_HOME") == str(home)]


class Screen:
    def __init__(self, display, home):
        self.display, self.home = display, home

    def do(self, *words):
        environment = os.environ | {"DISPLAY": self.display}
        return subprocess.run(["xdotool", *map(str, words)], env=environment, capture_output=True, text=True).stdout

    def windows(self):
        return self.do("search", "--onlyvisible", "--class", "lenscast").split()

    def patches(self, colour):
        """Left, top, width, height and area of each, largest first."""
        pixels, wanted = np.asarray(ImageGrab.grab(xdisplay=self.display)), ImageColor.getrgb(colour)
        found = cv2.connectedComponentsWithStats(cv2.inRange(pixels, wanted, wanted))[2][1:]
        return sorted(found.tolist(), key=lambda patch: -patch[4])

    def until(self, condition):
        """There is never a second window meanwhile."""
        deadline = time.perf_counter() + 300
        while not (value := condition()):
            assert len(self.windows()) <= 1
            if time.perf_counter() > deadline:
                ImageGrab.grab(xdisplay=self.display).save(self.home / "screen.png")
                pytest.fail(f"It never happened. See {self.home / 'screen.png'}")
            time.sleep(0.5)
        return value

    def press_primary_on(self, page):
        def buttons():
            return [patch for patch in self.patches(_ACCENT) if 28 <= patch[3] <= 48 and patch[4] > 1500]

        before = buttons()
        self.do("windowfocus", "--sync", *self.windows(), "key", f"ctrl+{page}")
        left, top, width, height, _ = self.until(lambda: (now := buttons()) != before and now)[0]
        self.do("mousemove", left + width // 2, top + height // 2, "click", 1, "mousemove", 1399, 899)


@contextmanager
def screen_for(home):
    """A display of its own. Whatever the user of `home` leaves running is ended with it."""
    server = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "1400x900x24"]
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True) as xvfb:
        try:
            yield Screen(f":{int(xvfb.stdout.readline())}", home)
        finally:
            for process in processes_of(home):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            xvfb.terminate()


def do_the_main_job(program, pictures, home):
    """Import, train and export in one window, and quit. Gives the run's folder."""
    environment = environment_of_a_stranger(home)
    with screen_for(home) as screen:
        screen.do("mousemove", 1399, 899)
        window = subprocess.Popen([program, "open", pictures], env=environment | {"DISPLAY": screen.display}, cwd=home)
        screen.until(lambda: window.poll() is not None or screen.patches(_DOT_IN_THE_LOGO))
        assert window.poll() is None

        folder = screen.until(lambda: next(home.glob("projects/*/project.toml"), None)).parent
        project = lenscast.Project(folder)
        screen.until(lambda: list(project.index.records("val")))
        screen.until(lambda: folder.name in "".join(file.read_text("utf-8") for file in home.glob("settings/*.json")))
        project.configure(QUICK | {"core.epoch_num": 12, "core.train_batch_size": 8})  # which need no download
        project.index.close()

        screen.press_primary_on(3)
        run = lenscast.Run(screen.until(lambda: next(folder.glob("runs/*/run.json"), None)).parent)
        screen.until(lambda: run.status in ("finished", "failed"))
        assert run.status == "finished" and run.metrics["accuracy"] > 0.7, run.record.message

        screen.press_primary_on(5)
        bundle = screen.until(lambda: next(folder.glob("exports/[!.]*/bundle.json"), None)).parent
        exported, trained = (lenscast.predict(model, pictures) for model in (bundle, run.folder))
        assert [answer["label"] for answer in exported] == [answer["label"] for answer in trained]

        screen.until(lambda: not any("--multiprocessing-fork" in each.cmdline() for each in processes_of(home)))
        screen.do("key", "ctrl+q")
        assert window.wait(60) == 0
        assert not psutil.wait_procs(processes_of(home), 10)[1]
    assert "Traceback" not in (home / "logs" / "lenscast.log").read_text("utf-8")
    return run.folder
