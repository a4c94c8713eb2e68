"""Takes every task through its whole job on every device, with drawn data, to show whether this computer can do it.

Each check runs as `python -m lenscast.self_test TASK DEVICE FOLDER`, so that a crash ends only that check.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

from pydantic import BaseModel

from lenscast.core import storage
from lenscast.core.errors import LenscastError, explain
from lenscast.core.processes import kill_tree, module_command
from lenscast.core.progress import Progress, silent
from lenscast.doctor import SystemReport, system_report
from lenscast.labels.task_spec import TASKS, InputKind

_LIMIT_SECONDS = 900  # of one check
_LAST_LINES = 12  # of a failed check's output
_SETTINGS = {"core.epoch_num": 1, "core.train_batch_size": 8, "datasets.tile": 0, "datasets.rendered": 0}
_IMAGE_SIZE = 96


class Check(BaseModel):
    name: str  # the task
    device: str
    passed: bool
    seconds: float
    message: str = ""  # why it failed


class SelfTest(BaseModel):
    checks: list[Check]
    report: str  # for a bug report; the user's home folder is written as ~

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def self_test(*, progress: Progress = silent) -> SelfTest:
    """Import, train, export, reload and ask each task on each device. It downloads nothing, and keeps no file."""
    progress("Finding the devices", 0, 0)
    system, checks = system_report(), []
    todo = list(product([device.name for device in system.devices] or ["cpu"], TASKS))
    for done, (device, task) in enumerate(todo):
        checks.append(_check(task, device, progress, done, len(todo)))
    return SelfTest(checks=checks, report=_report(system, checks).replace(f"{Path.home()}{os.sep}", f"~{os.sep}"))


def _check(task: str, device: str, progress: Progress, done: int, total: int) -> Check:
    started = time.perf_counter()
    with storage.Scratch() as folder, (folder / "output.txt").open("w+", encoding="utf-8", errors="replace") as log:
        command = module_command("lenscast.self_test", task, device, folder)
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=os.environ | {"HF_HUB_OFFLINE": "1"}
        )
        try:
            while child.returncode is None and time.perf_counter() - started < _LIMIT_SECONDS:
                progress(f"Checking {TASKS[task].title.lower()} on {device.upper()}", done, total)
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.2)
        finally:
            if (status := child.returncode) is None:
                kill_tree(child.pid)
                child.wait()
        log.seek(0)
        output = log.read().splitlines()[-_LAST_LINES:]
    ending = f"It did not end within {_LIMIT_SECONDS} s." if status is None else f"It ended with the status {status}."
    message = "" if status == 0 else "\n".join(output if status in (1, 2) else [*output, ending])
    seconds = round(time.perf_counter() - started, 1)
    return Check(name=task, device=device, passed=status == 0, seconds=seconds, message=message)


def _report(system: SystemReport, checks: list[Check]) -> str:
    lines = [f"Lenscast {system.lenscast}, Python {system.python}, {system.system}"]
    lines += [f"{each.name}: {each.description}, {each.precision}" for each in system.devices]
    lines += [str(each.unused_gpu) for each in system.devices if each.unused_gpu]
    lines.append(", ".join(f"{each.name} {each.version or 'missing'}" for each in system.runtimes))
    lines += [f"Pretrained weights: {', '.join(system.weights) or 'none'}", ""]
    for check in checks:
        verdict = "passed" if check.passed else "FAILED"
        lines.append(f"{verdict}  {check.name:<18}{check.device:<8}{check.seconds:>5.0f} s")
        lines += [f"        {line}" for line in check.message.splitlines()]
    return "\n".join([*lines, "", f"{sum(check.passed for check in checks)} of {len(checks)} checks passed."])


def do_the_job(task: str, device: str, folder: Path) -> None:
    """Raises if a step fails. Pretrained weights are used where this computer has them."""
    from lenscast import Bundle, export, train
    from lenscast.backbones.download import DownloadError
    from lenscast.cast.tolerances import fp32_limit
    from lenscast.datasets.synthetic.trial_sets import trial_project
    from lenscast.models.load import load_run
    from lenscast.runtime.model import model_input

    spec, project = TASKS[task], trial_project(task, folder)
    wanted = _SETTINGS | ({"core.image_size": _IMAGE_SIZE} if spec.input == InputKind.IMAGE else {})
    chosen = {key: value for key, value in wanted.items() if spec.reads(key)} | {"core.device": device}
    try:
        run = train(project, "fast", settings=chosen)
    except DownloadError:
        run = train(project, "fast", settings=chosen | {"backbones.pretrained": False})
    (bundle,) = export(run, "onnx")
    if bundle.status != "verified":
        raise LenscastError(bundle.message)
    reloaded, on_device = Bundle(bundle.path).load(), load_run(run, device)
    inputs = reloaded.prepare([model_input(next(iter(project.index.records("val"))))])
    expected = reloaded.run(inputs)
    for name, values in on_device.run(inputs).items():
        if not (difference := abs(values - expected[name]).max()) <= fp32_limit(name, expected[name]):
            raise LenscastError(f"On {device}, the model's '{name}' differs from the export's by {difference:.3g}.")


if __name__ == "__main__":
    try:
        do_the_job(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    except Exception as error:
        if not (cause := explain(error)):
            raise
        print(cause, file=sys.stderr)
        sys.exit(2)
