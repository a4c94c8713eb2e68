"""Runs the model that helps with labelling in a worker process, and refits it as labelling goes on."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from lenscast.core.wording import counted
from lenscast.datasets import proposals
from lenscast.datasets.proposals import Kind
from lenscast.datasets.queries import Counts, Ids
from lenscast.project import Project
from lenscast_ui import engine_calls
from lenscast_ui.dataset.edit_queue import EditQueue
from lenscast_ui.engine_calls import PackedBatch
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, T, in_thread, job_progress
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.worker import Worker

_FIRST_BATCH = 24  # images, each of which can take a second on a CPU; each further batch is four times as large
_MIN_NEW_LABELS, _MIN_GROWTH = 5, 0.1  # both since the last fit, for another
_PAUSE_MS = 1500  # after an edit, before a refit starts
_IDLE_MS = 300_000  # after which the worker ends, and frees its memory

_Answered = Callable[[dict[Kind, int]], object]  # is given the number of proposals of each kind


class Assistant(QObject):
    """One job runs at a time. What the user asks for takes the place of a refit."""

    stored = Signal()  # proposals have changed
    refitted = Signal()  # a batch that nobody asked for has been stored
    failed = Signal(Failure)

    def __init__(self, owner: QObject, editor: EditQueue, watched: Callable[[], Ids]) -> None:
        super().__init__(owner)
        self._editor, self.project, self._watched = editor, editor.project, watched
        self.progress = ProgressStrip(inline=True)
        self.refitting = False  # whether new labels start a refit
        self.untouched = False  # whether the user has only waited since the last request
        self._worker = Worker(self, stay_alive=True)
        self._job: Job | None = None
        self._refit_job: Job | None = None
        self._labelled = self._unlabelled = self._fitted_on = 0
        self._interrupted: Callable[[], object] | None = None  # goes on with the proposals after another request
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._refit)
        self._idle = QTimer(self, singleShot=True, interval=_IDLE_MS)
        self._idle.timeout.connect(self._worker.stop)
        self.progress.cancelled.connect(self._stop)
        editor.busy_changed.connect(self.note_activity)
        editor.workspace.training_changed.connect(self._yield_to_training)

    def busy(self) -> bool:
        return self._job is not None

    def suggest(self, then: _Answered) -> None:
        """Propose with the newest run, or with the quick model if there is none."""
        self.untouched = self.refitting = True  # with too few labels, it tries again as they come
        self._propose(engine_calls.propose, _FIRST_BATCH, then)

    def check_labels(self, then: _Answered) -> None:
        """Look for wrong labels and missed objects, and leave the other proposals as they are."""
        self.ask("Checking the labels", lambda batch: self._store(batch, then, True), engine_calls.check_labels)

    def order(self, then: Callable[[], object]) -> None:
        """Work out the order of 'Label next'."""
        self.ask("Ordering the images", lambda batch: self._store(batch, lambda _: then()), engine_calls.label_next)

    def ask(self, message: str, then: Callable[[T], object], function: Callable[..., T], *args: Any) -> None:
        """Call a function of `engine_calls` that takes the project, `args` and `progress`."""
        self.untouched = True
        job = self._worker.call(function, self.project, *args, progress=job_progress)
        self._follow(job, message, then, self.failed.emit)

    def note_activity(self) -> None:
        self.untouched = False

    def note_counts(self, counts: Counts) -> None:
        self._unlabelled = counts.states["unlabelled"]
        self._labelled = counts.states["in use"] - self._unlabelled
        self._pause.start()

    def resume(self, counts: Counts) -> None:
        """Go on refitting if the project's proposals from earlier are the quick model's."""
        self._fitted_on = counts.states["in use"] - counts.states["unlabelled"]
        in_thread(self, _has_quick_proposals, self.project).then(lambda quick: setattr(self, "refitting", quick))

    def _stop(self) -> None:
        self.refitting, self._interrupted = False, None

    def _refit(self) -> None:
        workspace = self._editor.workspace
        due = abs(self._labelled - self._fitted_on) >= max(_MIN_NEW_LABELS, _MIN_GROWTH * self._fitted_on)
        if self.refitting and due and self._unlabelled and not (self._job or workspace.importing or workspace.training):
            self._propose(engine_calls.refit, _FIRST_BATCH)
            self._refit_job = self._job

    def _yield_to_training(self, training: bool) -> None:
        """A run needs the processor more than a refit that nobody asked for."""
        if training and self._job and self._job is self._refit_job:
            self._interrupted = None
            self._job.cancel()

    def _propose(self, function: Callable[..., PackedBatch], limit: int, asked: _Answered | None = None) -> None:
        def arrived(batch: PackedBatch) -> None:
            self.refitting = batch.quick
            self._store(batch, partial(stored, batch.remaining), everywhere=asked is not None)

        def stored(remaining: int, counts: dict[Kind, int]) -> None:
            self._interrupted = None
            if asked:
                asked(counts)
            elif counts[Kind.LABEL]:
                self.refitted.emit()
            if remaining:
                self._propose(function, 4 * limit)

        def failed(failure: Failure) -> None:
            self._interrupted = None
            if asked or failure.details:  # what the user can put right has been said once
                self.failed.emit(failure)

        self._fitted_on, self._interrupted = self._labelled, partial(self._propose, function, limit)
        job = self._worker.call(function, self.project, limit, progress=job_progress)
        message = "Loading the model" if asked else f"Learning from {counted(self._labelled, 'image')}"
        self._follow(job, message, arrived, failed)

    def _store(self, batch: PackedBatch, then: _Answered, everywhere: bool = False) -> None:
        """Store a part at a time, so that an edit never waits for more than one."""
        parts = deque(batch.parts)

        def advance(_: object = None) -> None:
            if parts:
                keep = np.zeros(0, np.int64) if everywhere and self.untouched else self._watched()
                job = self._editor.start(engine_calls.store_proposals, parts.popleft(), keep)
                job.succeeded.connect(self.stored)
                self._follow(job, "Saving", advance, self.failed.emit)
            else:
                self._follow(in_thread(self, _count_kinds, self.project), "Saving", finish, self.failed.emit)

        def finish(counts: dict[Kind, int]) -> None:
            self._editor.workspace.announce_data()
            then(counts)

        advance()

    def _follow(
        self, job: Job[T], message: str, then: Callable[[T], object], failed: Callable[[Failure], object]
    ) -> None:
        if self._job and self._job.running:
            self._job.cancel()
        self._idle.stop()
        self._job = self.progress.follow(job.then(then, failed), message)
        job.ended.connect(partial(self._ended, job))

    def _ended(self, job: Job) -> None:
        if job is self._job:
            self._job, resume, self._interrupted = None, self._interrupted, None
            self._idle.start()
            self._pause.start()
            if resume:
                resume()


def _has_quick_proposals(project: Project) -> bool:
    pending = proposals.pending(project, proposals.table(project, limit=1).samples)
    return any(each.model == proposals.QUICK_MODEL for listed in pending.values() for each in listed)


def _count_kinds(project: Project) -> dict[Kind, int]:
    return {kind: sum(proposals.class_counts(project, kind=kind).values()) for kind in Kind}
