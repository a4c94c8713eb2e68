"""Runs whose every figure is known, since the test writes their files itself."""

from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from lenscast.runs.events import Started, Stepped, Validated
from lenscast.runs.lifecycle import create_run
from lenscast.runs.queue import RunQueue
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome


def started(step=0):
    about = {"device": "CPU", "precision": "fp32", "backbone": "resnet18", "image_size": 64, "metric": "accuracy"}
    return Started(**about, step=step, higher_is_better=True, train_samples=500, val_samples=100)


def steps(first, last, loss=lambda step: 1 / step):
    return [Stepped(stage="fine-tune", step=n, loss=loss(n), lr=0.1, seconds=n / 2) for n in range(first, last + 1)]


def validated(step, accuracy, **more):
    return Validated(stage="fine-tune", step=step, loss=1 - accuracy, metrics={"accuracy": accuracy}, best=True, **more)


def log(run, *events):
    with run.events_path.open("a") as file:
        file.writelines(f"{event.model_dump_json()}\n" for event in events)


def write_run(project, wrong=(), settings=None, digest="the same"):
    """A finished run of 20 steps, which validated on 100 samples and missed those whose numbers are in `wrong`."""
    run, accuracy = create_run(project, settings), 1 - len(wrong) / 100
    outcomes = [Outcome(file=f"{n}.png", id=n, truth="a", answer="b" if n in wrong else "a") for n in range(100)]
    evaluation = Evaluation(samples=100, metrics={"accuracy": accuracy}, outcomes=outcomes)
    Path(run, "evaluation.json").write_text(evaluation.model_dump_json())
    log(run, started(), *steps(1, 20), validated(20, accuracy, seconds=10))
    run.update(status="finished", metrics=evaluation.metrics, seconds=10, data_digest=digest)
    return run


@contextmanager
def waiting_queue(project):
    """A queue that trains nothing, as if its process were busy. It is emptied at the end."""
    queue = RunQueue(project)
    (project.folder / "runs").mkdir(exist_ok=True)
    with FileLock(project.folder / "runs" / "queue.working"):
        try:
            yield queue
        finally:
            for run in queue.runs():
                queue.remove(run)
