"""Work in a process that dies without warning, and the work itself.

Each process is forked from one that has loaded torch, so that no kill is spent on starting up.
"""

import multiprocessing
import os
import signal
import sqlite3
import sys
import time
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np

import lenscast
from lenscast.datasets import edits
from lenscast.labels.records import Shape

_CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir"}


class Moment(NamedTuple):
    seconds: float = 0  # of processor time, which a busy computer does not stretch
    writes: int = 0  # files that were opened, moved or removed, and transactions


class Death(NamedTuple):
    killed: bool
    at: Moment
    confirmed: int  # steps that the work had reported as done


def perform(work, *arguments, until=Moment()):  # noqa: B008
    """Call `work`, which may yield after each step, and kill it at the moment given, if any."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["lenscast.training.process", "timm", "torch._dynamo", "onnxruntime"])
    counts = context.RawArray("d", 3)
    process = context.Process(target=_mortal, args=(work, arguments, until, counts, dict(os.environ)))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL, -signal.SIGPROF)
    return Death(process.exitcode != 0, Moment(counts[0], int(counts[1])), int(counts[2]))


def _mortal(work, arguments, until, counts, environment):
    def write():
        counts[1] += 1
        if counts[1] == until.writes:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, details):
        if event in _CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            write()

    def traced(*given, connect=sqlite3.connect, **options):
        db = connect(*given, **options)
        db.set_trace_callback(lambda statement: statement.startswith(("BEGIN", "COMMIT")) and write())
        return db

    os.environ.update(environment)
    sys.dont_write_bytecode, sqlite3.connect = True, traced
    sys.addaudithook(audit)
    began = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, until.seconds)  # unhandled, its signal ends a process as SIGKILL does
    for _ in work(*arguments) or ():
        counts[2] += 1
    counts[0] = time.process_time() - began
    os._exit(0)


def opening(folder):
    lenscast.Project(folder)


def importing(sources, folder):
    lenscast.import_data(sources, folder)


EDITS = [
    lambda project: edits.set_mask(project, 1, np.tri(64, 96, dtype=np.uint8) * 2),
    lambda project: edits.rename_class(project, "disc", "coin"),
    lambda project: edits.set_shapes(project, [2, 3], [Shape("nut", [1, 2, 30, 40])]),
    lambda project: edits.exclude(project, [4, 5]),
    lambda project: edits.split_again(project, val_fraction=0.4, split_seed=3),
    lambda project: edits.rename_class(project, "square", "coin"),
    lambda project: project.configure({"datasets.balance": True}),
    edits.undo,
    edits.redo,
    lambda project: edits.move_to_split(project, [6, 7], "test"),
]
"""Every kind, for a project of `draw_masks`."""


def labelling(folder):
    project = lenscast.Project(folder)
    return (edit(project) for edit in EDITS)


def training(folder):
    lenscast.resume(folder)


def exporting(folder):
    with converting_here():
        lenscast.export(folder, "onnx")


def converting_here():
    """Without the converter's own process, which would spend seconds on loading torch."""
    from lenscast.cast.isolation import IsolatedCaller

    call = IsolatedCaller.call
    return mock.patch.object(IsolatedCaller, "call", lambda self, *given: call(replace(self, place="here"), *given))
