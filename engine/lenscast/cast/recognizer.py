"""Adds a run's recogniser to the bundle of its text detector, and checks the two together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from lenscast.cast.isolation import IsolatedCaller
from lenscast.cast.result import Exported
from lenscast.cast.target import Target
from lenscast.cast.verification import against_checkpoint, latency_of
from lenscast.config import Config
from lenscast.core.errors import ConversionError
from lenscast.core.progress import Progress
from lenscast.labels.records import Record
from lenscast.models.load import load_run
from lenscast.runs.run import Run
from lenscast.runtime.bundle import FILE, Bundle, Manifest, checksum, write_manifest
from lenscast.runtime.model import Model
from lenscast.runtime.reading import RECOGNIZER, ReadingModel, with_texts

_STATUSES = "verified", "unproven", "converted", "failed"  # from best to worst


@dataclass
class RecognizerExporter:
    recognizer: Run
    export: Callable[..., list[Exported]]  # `cast.export.export`, which imports this module
    detector: Model
    records: Sequence[Record]  # to score the pair on
    config: Config
    progress: Progress

    @classmethod
    def of(
        cls,
        run: Run | None,
        export: Callable[..., list[Exported]],
        detector: Model,
        records: Sequence[Record],
        config: Config,
        progress: Progress,
    ) -> Self | None:
        recognizer = run.recognizer if run else None
        return cls(recognizer, export, detector, records, config, progress) if recognizer else None

    def add_to(self, draft: Path, target: Target, manifest: Manifest, result: Exported) -> Exported:
        """The bundle gets the worse of the two models' verdicts, and fails if the pair has lost too much."""
        if result.status == "failed":
            return result
        settings = self.config.model_dump(include={"cast": True, "core": {"cast2cpu", "device"}})
        (own,) = self.export(self.recognizer, target.name, result.precision, draft, self._report, settings)
        Path(own.path).rename(draft / RECOGNIZER)
        inner, run = Bundle(draft / RECOGNIZER).manifest, self.recognizer.folder
        inner.run = Path("..", manifest.run, *run.parts[-3:]).as_posix()  # from where the draft will lie
        write_manifest(draft / RECOGNIZER, inner)
        manifest.recognizer = "recognizer"
        manifest.checksums[f"{RECOGNIZER}/{FILE}"] = checksum(draft / RECOGNIZER / FILE)
        write_manifest(draft, manifest)
        result.status, result.bytes = max(result.status, own.status, key=_STATUSES.index), result.bytes + own.bytes
        result.message = f"The detector: {result.message} The recogniser: {own.message}"
        if not result.runs:
            result.latency_ms = None  # the detector's alone would mislead
            return result
        caller, message = IsolatedCaller(self.config.cast.time_limit, self.progress, target.place), "Scoring the pair"
        try:
            result = caller.call(message, _measure, draft, self.records, result)
        except ConversionError as error:
            return result.model_copy(update={"status": "failed", "message": f"The pair cannot be run: {error}"})
        if result.metrics:
            evaluator, before = self.detector.evaluator, self._checkpoint_metrics
            result.metric, result.checkpoint_metrics = evaluator.main_metric(before), before
            if not evaluator.points_lost(before, result.metrics) <= self.config.cast.max_loss + 1e-9:
                scores = against_checkpoint(result.metric, before, result.metrics)
                result.status = "failed"
                result.message = f"The pair loses more than cast.max_loss allows: {scores}. Try a higher precision."
        return result

    def _report(self, message: str, done: int, total: int) -> None:
        self.progress(f"The recogniser: {message[:1].lower()}{message[1:]}", done, total)

    @cached_property
    def _checkpoint_metrics(self) -> dict[str, float]:
        detector, recognizer = self.detector, load_run(self.recognizer, "cpu")
        pair = ReadingModel(detector.signature, detector.backend, recognizer)
        return pair.evaluate(self.records, self.progress).metrics


def _measure(folder: Path, records: Sequence[Record], result: Exported, progress: Progress) -> Exported:
    """Reads the lines that the exported detector has found, and times both models together."""
    model = Bundle(folder).load()
    assert isinstance(model, ReadingModel)
    if result.evaluation and result.metrics:
        result.evaluation = with_texts(result.evaluation, records, model.signature, model.recognizer, progress)
        result.metrics = result.evaluation.metrics
    result.latency_ms = latency_of(model, records, progress)
    return result
