"""One network on its way to several bundles, with the work that they share done once."""

import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lenscast.cast import tolerances
from lenscast.cast.bundle_files.filling import Case, fill
from lenscast.cast.check_inputs import check_inputs
from lenscast.cast.int8.calibration import Calibration, calibrate
from lenscast.cast.int8.layers import Layer
from lenscast.cast.int8.sensitivity import float_choices, noise_of_layers
from lenscast.cast.job import ConversionError, Job, convert
from lenscast.cast.reference import Reference
from lenscast.cast.result import Exported
from lenscast.cast.samples import Samples
from lenscast.cast.subprocess_call import Caller
from lenscast.cast.target import Target
from lenscast.cast.tracing import Tracer
from lenscast.cast.verdict import judged
from lenscast.cast.verification import measure, outputs_of
from lenscast.core import storage
from lenscast.core.progress import Progress
from lenscast.datasets.loading.sampler import mixed
from lenscast.labels.records import Record
from lenscast.runtime.bundle import Manifest, checksum, write_manifest
from lenscast.runtime.model import Model, input_of

_CALIBRATION_BYTES, _CALIBRATION_ROWS = 48 << 20, (32, 512)


class Casting:
    def __init__(self, checkpoint: Model, tracer: Tracer, samples: Samples, aware: bool, progress: Progress) -> None:
        self.checkpoint, self.tracer, self.samples, self.progress = checkpoint, tracer, samples, progress
        self.settings, self.aware = tracer.settings, aware  # whether training was quantisation-aware
        self.reference = Reference.of(checkpoint, samples.scored, samples.calibrating, progress)
        self._shared = Caller(self.settings.time_limit, progress, "shared")

    def bundle(self, target: Target, precision: str, folder: Path, run_name: str, run_folder: str) -> Exported:
        """In `folder`, or FOLDER-2 and so on. One that fails its check is kept, marked, and refuses to load."""
        blank = Exported(
            target=target.name, precision=precision, path=str(folder), run=run_name, status="failed", message=""
        )
        blank.metric, blank.checkpoint_metrics = self.checkpoint.decoder.metric, self.reference.metrics
        blank.split, blank.left_out = "val" if self.samples.val else "train", self.samples.left_out
        blank.tolerance = tolerances.RELATIVE.get(precision) or tolerances.fp32_tolerance(self.reference.rows)
        manifest = Manifest(
            **dict(self.checkpoint.signature),
            target=target.name,
            precision=precision,
            model=target.file,
            checksums={},
            run=run_folder,
        )
        with storage.draft_folder(folder) as draft:
            result = blank
            for attempt in self._attempts(target, draft, manifest, blank):
                if result.samples and attempt.status == "failed" and not attempt.samples:
                    result.message += f" Keeping more layers in float was tried. {attempt.message}"
                else:
                    result = attempt
            manifest.verification = result.model_dump(exclude={"path"})
            cases = self._cases(target, draft / target.file, precision) if result.status == "converted" else ()
            fill(draft, manifest, cases)
            if self.samples.learnt:
                self.samples.learnt.for_bundle().save(draft)
            result.path = str(storage.move_to_unused(draft, folder))
        return result

    def _attempts(self, target: Target, draft: Path, manifest: Manifest, blank: Exported) -> Iterator[Exported]:
        """Until one holds, or cannot be measured."""
        try:
            for kept in self._float_layers(blank.precision):
                result = self._attempt(target, kept, draft, manifest, blank.model_copy())
                inexact = result.status == "failed" and result.samples
                if inexact and blank.precision == "int8" and self._calibration.blank:
                    result.message += " The training samples that it was calibrated on are all alike: look at them."
                yield result
                if not inexact:
                    return
        except ConversionError as error:
            yield blank.model_copy(update={"message": f"The network could not be converted to {target.title}. {error}"})

    def _float_layers(self, precision: str) -> Iterator[list[Layer]]:
        yield []
        if precision == "int8" and not self._calibration.blank:
            yield from float_choices(self._noise)

    def _attempt(
        self, target: Target, kept: list[Layer], draft: Path, manifest: Manifest, result: Exported
    ) -> Exported:
        shutil.rmtree(draft)
        draft.mkdir()
        manifest.checksums = {}
        caller = replace(self._shared, place=target.place)
        job = Job(self._form(target.source), self.checkpoint.signature, self.settings, result.precision)
        if result.precision == "int8":
            job.calibration = self._calibration.of([layer for layer in self._calibration.layers if layer not in kept])
        caller.call(f"Converting to {target.title}", convert, target.converter, job, draft / target.file)
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        manifest.checksums = {path.relative_to(draft).as_posix(): checksum(path) for path in files}
        result.bytes, result.float_layers = sum(path.stat().st_size for path in files), [layer.title for layer in kept]
        write_manifest(draft, manifest)

        doing = f"Scoring the {target.title} model"
        if runtime := target.runtime():
            references = [self.reference, *([] if result.precision == "fp32" else self._further_references)]
            try:
                result = caller.call(doing, measure, draft, runtime, references, result, doing)
            except ConversionError as error:
                result.message = f"The {target.title} file was written, but its runtime cannot run it: {error}"
                return result
        return judged(result, self.checkpoint.decoder, self.settings.max_loss, target.absent())

    def _form(self, form: str) -> Path:
        return self.tracer.write(form, self.settings.time_limit, self.progress)

    @cached_property
    def _further_references(self) -> list[Reference]:
        return [Reference.of(self.checkpoint, group, (), self.progress) for group in self.samples.further()]

    @cached_property
    def _calibration(self) -> Calibration:
        graph, rows = self._form("onnx"), _training_rows(self.checkpoint, self.samples.calibrating)
        calibration = self._shared.call("Calibrating", calibrate, graph, rows)
        if not calibration.layers:
            raise ConversionError("It has no convolution or linear layer, other than its last, to compute in INT8.")
        return replace(calibration, aware=self.aware)

    @cached_property
    def _noise(self) -> dict[Layer, float]:
        return self._shared.call("Weighing the layers", noise_of_layers, self._form("onnx"), self._calibration)

    def _cases(self, target: Target, model: Path, precision: str) -> list[Case]:
        """The device may round twice as much as the stand-in does, which has passed on the real samples."""
        rows = check_inputs(self.checkpoint, self.reference.records)
        expected = self.checkpoint.run(rows)
        size = max(tolerances.size_of(self.reference.rows), tolerances.size_of(expected))
        allowed = tolerances.ON_DEVICE[precision] * size
        if target.stand_in and precision != "fp32":
            outputs = self._shared.call("Preparing the check", outputs_of, model, target.stand_in, rows)
            allowed = max(allowed, 2 * float(np.abs(outputs - expected).max()))
        return [Case(row[None], wanted[None], allowed) for row, wanted in zip(rows, expected, strict=True)]


def _training_rows(model: Model, train: Sequence[Record]) -> NDArray[np.float32]:
    """From as many samples as there is room for; with tiles, from any part of each."""
    fitting = _CALIBRATION_BYTES // (4 * math.prod(model.signature.input.shape))
    wanted, rng = int(np.clip(fitting, *_CALIBRATION_ROWS)), np.random.default_rng(0)
    positions = mixed(len(train))[:wanted]
    shuffled = (rng.permutation(model.prepare([input_of(train[at])])) for at in positions)
    return rng.permutation(np.concatenate([rows[: wanted // len(positions)].copy() for rows in shuffled]))
