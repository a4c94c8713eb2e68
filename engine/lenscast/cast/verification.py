"""Reloads a bundle in its real runtime, and holds it against the checkpoint on the validation samples' files."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lenscast.cast.conversion import first_line, tolerance_for
from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.computer import processor_name
from lenscast.datasets.records import Record
from lenscast.errors import LenscastError
from lenscast.progress import Progress
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.model import Model, input_of

_TIMED, _WARM_UP, _TIMING_SECONDS = 30, 3, 3


class Verifier:
    def __init__(self, checkpoint: Model, records: Sequence[Record], max_loss: float, progress: Progress) -> None:
        self.records, self.max_loss, self.progress = records, max_loss, progress
        self.items, self.decoder = [input_of(record) for record in records], checkpoint.decoder
        self.expected = checkpoint.outputs(self.items, progress, "Scoring the checkpoint")
        self.metrics = self.decoder.evaluate(records, self.expected).metrics

    def verify(self, folder: Path, result: Exported) -> None:
        """Fills in the result's figures and verdict."""
        title = TARGETS[result.target].title
        try:
            model = Bundle(folder).load()
            outputs = model.outputs(self.items, self.progress, f"Scoring the {title} model")
        except (LenscastError, OSError):
            raise
        except Exception as error:  # each runtime has errors of its own
            result.message = f"The {title} file was written, but its runtime cannot run it: {first_line(error)}"
            return
        if outputs.shape != self.expected.shape or not np.isfinite(outputs).all():
            result.message = f"The {title} model gives outputs of the wrong shape, or that are not numbers."
            return
        result.samples, result.provider, result.computer = len(outputs), model.backend.provider, processor_name()
        result.max_abs_diff = float(np.abs(outputs - self.expected).max())
        result.agreement = float(self.decoder.agree(self.expected, outputs).mean())
        result.metrics = self.decoder.evaluate(self.records, outputs).metrics
        result.checkpoint_metrics = self.metrics
        result.latency_ms = self._latency(model)
        fault = self._fault(result)
        result.status = "failed" if fault else "verified"
        result.message = fault or (
            f"Reloaded and run on {len(outputs):,} validation samples: the same answer as the checkpoint on "
            f"{result.agreement:.1%} of them."
        )

    def _fault(self, result: Exported) -> str | None:
        metric, allowed = self.decoder.metric, tolerance_for(self.expected)
        scores = f"its {metric} is {result.metrics[metric]:.4g}, and the checkpoint's {self.metrics[metric]:.4g}"
        if result.precision == "fp32":
            if (result.max_abs_diff or 0) <= allowed:
                return None
            return (
                "The exported model does not compute what the checkpoint does: outputs differ by up to "
                f"{result.max_abs_diff:.3g}, where {allowed:.3g} is allowed; {scores}. Try another target."
            )
        lost = self.decoder.points_lost(self.metrics, result.metrics)
        if lost <= self.max_loss + 1e-9:
            return None
        advice = ", or train with core.qat" if result.precision == "int8" else ""
        return (
            f"{result.precision.upper()} loses {100 * lost:.1f} points, where cast.max_loss allows "
            f"{100 * self.max_loss:.1f}: {scores}. Export at a higher precision{advice}."
        )

    def _latency(self, model: Model) -> float:
        times: list[float] = []
        for number in range(_WARM_UP + _TIMED):
            self.progress("Timing", number, _WARM_UP + _TIMED)
            began = time.perf_counter()
            model.predict(self.items[number % len(self.items)])
            times.append(time.perf_counter() - began)
            if sum(times[_WARM_UP:]) > _TIMING_SECONDS:
                break
        return round(1000 * statistics.median(times[_WARM_UP:]), 3)
