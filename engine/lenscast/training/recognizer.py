"""Trains the recogniser of a text detector's run, and scores the two end to end.

The recogniser goes first, so that every model that the run keeps can read, and the detector gets the time that is left.
"""

import math
import time
from collections.abc import Callable
from typing import Any

from lenscast.backbones.catalog import PPOCR
from lenscast.config import Config
from lenscast.core.errors import Cancelled, LenscastError
from lenscast.datasets.line_project import transcribed_lines
from lenscast.labels.task_spec import TASKS
from lenscast.models.load import load_run, resolve_model_path
from lenscast.runs.events import Event, Notice, Working
from lenscast.runs.recognizer import copy_recognizer, create_recognizer, transcribed_images
from lenscast.runs.run import Run
from lenscast.runtime.reading import with_texts
from lenscast.training.run_log import Listener, RunLog, TimeBudget

_TIME_SHARE = 0.45  # of a time budget
_LOAD_SECONDS = 1


def train_recognizer(run: Run, config: Config, log: RunLog, train: Callable[[Run, Listener], object]) -> None:
    """Trains or resumes it with `train`, if the task reads and the training lines have texts."""
    if not ("datasets.read_text" in TASKS[run.task].settings and config.datasets.read_text):
        return
    budget = TimeBudget(config.core.minutes, log)
    if recognizer := run.recognizer:
        log.exclude_time(-recognizer.record.seconds)  # a run without a checkpoint has started its clock anew
    elif not (recognizer := _create(run, config, budget)):
        return

    def relay(event: Event) -> None:
        if isinstance(event, Working):
            message = f"Recogniser (1 of 2): {event.message[:1].lower()}{event.message[1:]}"
            budget.report(message, event.fraction, event.seconds_left, images_per_s=event.images_per_s)
        elif isinstance(event, Notice):
            log.notice(f"Recogniser: {event.message}")
        if run.stop_requested:
            recognizer.request_stop()

    if recognizer.status != "finished":
        recognizer.withdraw_stop()
        started_at = time.perf_counter() - recognizer.record.seconds
        try:
            train(recognizer, relay)
        except LenscastError as error:
            advice = "To train only the detector, set datasets.read_text=false."
            raise type(error)(f"The recogniser could not be trained. {error} {advice}") from error
        if recognizer.status != "finished":
            raise Cancelled
        log.exclude_time(max(0, time.perf_counter() - started_at - recognizer.record.seconds))  # a download
    run.update(findings=run.record.findings | {"recognizer": recognizer.metrics})
    if scored := recognizer.evaluation():
        log.notice(f"The recogniser reads {scored.rates['word_accuracy'].counted} validation lines correctly.")
        # The detector's lines are read at the end, which takes about as long as a training step on each.
        log.reserved = _LOAD_SECONDS + scored.samples / (recognizer.record.images_per_s or math.inf)


def score_end_to_end(run: Run, log: RunLog) -> None:
    """Adds the texts to the evaluation of the run's best detector."""
    recognizer, found, signature = run.recognizer, run.evaluation(), run.record.signature
    if recognizer and recognizer.has_model and found and signature:
        records = run.project.index.get(outcome.id for outcome in found.outcomes)
        read = with_texts(found, records, signature, load_run(recognizer, run.config.core.device), log.progress)
        run.save_evaluation(read)
        run.update(metrics=read.metrics)


def _create(run: Run, config: Config, budget: TimeBudget) -> Run | None:
    if config.core.teacher:  # a small copy of a detector keeps its recogniser
        return copy_recognizer(Run(resolve_model_path(config.core.teacher, run.project)), run)
    images = transcribed_images(run)
    texts = {line.text for image in images if image.split == "train" for line in transcribed_lines(image)}
    if len(texts) == 1:  # such as a labelling tool's placeholder
        budget.log.notice(f"Every training line says '{texts.pop()}', so no recogniser is trained to read them.")
    if len(texts) < 2:
        return None
    changes = _initial_weights(run, config)
    if (left := budget.seconds_left()) is not None:
        changes["core.minutes"] = max(_TIME_SHARE * left, 1) / 60
    return create_recognizer(run, config, images, changes, budget.log.progress)


def _initial_weights(run: Run, config: Config) -> dict[str, Any]:
    """Starts from the recogniser of the run that the detector starts from, or else from published weights.

    It shares the detector's backbone only if that needs no download, since the computer may have no network.
    """
    if config.core.model_path:
        path = resolve_model_path(config.core.model_path, run.project)
        if Run.exists(path) and (earlier := Run(path).recognizer) and earlier.has_model:
            return {"core.model_path": str(earlier.folder)}
    name = run.record.plan and run.record.plan.backbone
    if (weights := config.backbones.weights) and name != PPOCR:  # PP-OCR's two networks have nothing in common
        return {"backbones.name": name, "backbones.weights": str(resolve_model_path(weights, run.project))}
    return {} if config.backbones.pretrained else {"backbones.name": config.backbones.name}
