"""What the training loop costs beyond its steps.

python tests/benchmarks/loop.py overhead   our loop, with the window attached, against a bare one. Target: under 3%
python tests/benchmarks/loop.py memory     resident memory over ten times the 8 epochs of `fast`. Target: flat
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import islice

import psutil
from commands import FLOWERS, report

import lenscast
from lenscast.models.device import autocast

WARM_UP, STEPS, ROUNDS = 2, 10, 5  # in batches of 12, they all fall within one epoch of the flowers
WINDOW = """
import sys
from pathlib import Path
from PySide6.QtCore import QTimer
from lenscast_studio import app
from lenscast_studio.project_view import ProjectView

def to_train_page(view, *arguments, start=ProjectView.__init__):
    start(view, *arguments)
    QTimer.singleShot(1000, lambda: (view.go("train"), print(flush=True)))

ProjectView.__init__ = to_train_page
app.launch(Path(sys.argv[1]))
"""


def overhead(project):
    """The two loops take turns on the same network, optimiser and loader, so that a drifting clock meets both.
    The window, which follows the run on its Train page, is suspended while the bare loop has its turn."""
    seconds = {"ours": 0.0, "bare": 0.0}
    environment = {"QT_QPA_PLATFORM": "offscreen", **os.environ}
    window = psutil.Popen([sys.executable, "-c", WINDOW, project.folder], env=environment, stdout=subprocess.PIPE)
    window.stdout.readline()

    class Turns(lenscast.Hook):
        def __init__(self, trainer):
            self.trainer = trainer

        def batches(self):
            return closing(self.trainer._stage.batches.starting_at(0))

        def before_training(self, loop):
            with self.batches() as batches:  # or only the loop that met a picture first would decode it
                for _ in islice(batches, WARM_UP + (ROUNDS + 1) * (STEPS + 1)):
                    pass

        def after_step(self, loop):
            turn, place = divmod(loop.step - WARM_UP, STEPS + 1)
            if place == 0 and turn >= 0:
                self.began = time.perf_counter()
            elif place == STEPS and turn >= 0:
                seconds["ours"] += time.perf_counter() - self.began
                window.suspend()
                seconds["bare"] += self.bare(loop)
                window.resume()
                loop.done = turn + 1 == ROUNDS

        def bare(self, loop):
            ends = []
            with self.batches() as batches:
                for batch in islice(batches, STEPS + 1):
                    loop.optimizer.zero_grad()
                    with autocast(loop.device, loop.precision):
                        outputs = loop.model(batch.inputs)
                    loop.criterion(outputs.float(), batch.targets).backward()
                    loop.optimizer.step()
                    ends.append(time.perf_counter())
            return ends[-1] - ends[0]

    class Timed(lenscast.Trainer):
        def hooks(self):
            return [Turns(self)]

    settings = {"backbones.name": "resnet18", "backbones.pretrained": False, "core.image_size": 160}
    try:
        lenscast.train(project, settings=settings | {"core.train_batch_size": 12, "core.trainer": Timed})
    finally:
        window.kill()
    each = {f"{name}_ms_a_step": round(1000 * total / STEPS / ROUNDS) for name, total in seconds.items()}
    report("overhead", **each, percent_slower=round(100 * (seconds["ours"] / seconds["bare"] - 1), 1))


def memory(project):
    megabytes = []

    class Measuring(lenscast.Hook):
        def after_validation(self, loop, metrics):
            megabytes.append(psutil.Process().memory_info().rss >> 20)

    settings = {"backbones.name": "test_resnet", "backbones.pretrained": False, "core.image_size": 32, "core.ema": True}
    lenscast.train(project, settings=settings | {"core.epoch_num": 80, "core.hooks": [Measuring()]})
    report("memory", epochs=len(megabytes), mb_at_every_8th=megabytes[7::8])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LENSCAST_HOME"] = f"{scratch}/home"
        {"overhead": overhead, "memory": memory}[sys.argv[1]](lenscast.import_data(FLOWERS, f"{scratch}/project"))
