import math
import os
import threading
import time

import psutil
from PySide6.QtCore import QObject

from lenscast_ui.jobs import in_thread, job_progress
from lenscast_ui.worker import Worker


def outcome(qtbot, job, signal="succeeded"):
    with qtbot.waitSignal(getattr(job, signal), timeout=60_000) as blocker:
        pass
    return blocker.args[0] if blocker.args else None


def test_a_thread_reports_on_the_gui_thread(qtbot):
    owner, seen = QObject(), []
    job = in_thread(owner, threading.current_thread)
    job.then(lambda worked_on: seen.extend([worked_on, threading.current_thread()]))
    qtbot.waitUntil(lambda: bool(seen))
    assert seen[0] is not seen[1] is threading.main_thread()


def test_cancelling_ends_a_thread_at_its_next_report(qtbot):
    def endless(progress):
        while True:
            progress("Working", 0, 0)
            time.sleep(0.005)

    owner = QObject()
    job = in_thread(owner, endless, progress=job_progress)
    assert outcome(qtbot, job, "progressed") == "Working"
    job.cancel()
    outcome(qtbot, job, "cancelled")


def test_a_worker_tells_the_users_errors_from_faults_and_survives_a_crash(qtbot, tmp_path):
    owner = QObject()
    worker = Worker(owner, stay_alive=True)
    first = outcome(qtbot, worker.call(os.getpid))
    assert first != os.getpid()

    failure = outcome(qtbot, worker.call(os.listdir, tmp_path / "gone"), "failed")
    assert "gone" in failure.message and not failure.details
    failure = outcome(qtbot, worker.call(math.sqrt, -1), "failed")
    assert "ValueError" in failure.message and "Traceback" in failure.details
    assert outcome(qtbot, worker.call(os.getpid)) == first

    assert "exit status 3" in outcome(qtbot, worker.call(os._exit, 3), "failed").message
    second = outcome(qtbot, worker.call(os.getpid))
    assert second != first

    job = worker.call(time.sleep, 60)
    worker.stop()
    outcome(qtbot, job, "cancelled")
    qtbot.waitUntil(lambda: not psutil.pid_exists(second) or psutil.Process(second).status() == "zombie")


def test_a_call_straight_after_a_stop_gets_a_fresh_process(qtbot):
    owner = QObject()
    worker, answers = Worker(owner, stay_alive=True), []
    for count in (1, 2, 3):
        worker.call(os.getpid).then(answers.append, answers.append)
        qtbot.waitUntil(lambda count=count: len(answers) == count, timeout=60_000)
        worker.stop()
    assert len({answer for answer in answers if isinstance(answer, int)}) == 3
