"""Converts one network to several bundles, and does the work that they share only once."""

import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lenscast.cast import tolerances
from lenscast.cast.bundle_files.filling import Case, fill
from lenscast.cast.bundle_files.templates import has_template
from lenscast.cast.int8.calibration import Calibration, QuantizableLayer, calibrate
from lenscast.cast.int8.sensitivity import float_fallbacks, layer_sensitivity
from lenscast.cast.isolation import IsolatedCaller
from lenscast.cast.recognizer import RecognizerExporter
from lenscast.cast.reference import ExportSamples, Reference, synthetic_inputs
from lenscast.cast.result import Exported
from lenscast.cast.target import ConversionJob, Target, convert
from lenscast.cast.tolerances import match_at_fp32
from lenscast.cast.tracing import Tracer
from lenscast.cast.verification import measure, run_model_file, with_verdict
from lenscast.config.schema import Cast
from lenscast.core import storage
from lenscast.core.errors import ConversionError
from lenscast.core.progress import Progress, silent
from lenscast.core.storage import Scratch
from lenscast.datasets.loading.sampler import fixed_permutation
from lenscast.labels.records import Record
from lenscast.models.network import run_network
from lenscast.runtime.bundle import Manifest, checksum, write_manifest
from lenscast.runtime.decoders.outputs import OUTPUT, take_rows
from lenscast.runtime.model import Model, model_input
from lenscast.runtime.signature import Signature

_CALIBRATION_BYTES, _CALIBRATION_ROWS = 48 << 20, (32, 512)
_CHECK_BYTES = 1 << 20  # of the inputs of a verified bundle's check, which should not outweigh a small model


def try_conversion(
    target: Target, network: nn.Module, signature: Signature, batch: Tensor, settings: Cast
) -> str | None:
    """Tries a target on an untrained network, at a batch size that the converter did not see. Returns any error.

    A target that is not switched on is tried in this process, which spares the run the seconds that a child takes.
    """
    limit = settings.time_limit if getattr(settings, target.name) else None
    caller = IsolatedCaller(settings.time_limit, silent, target.place if limit else "here")
    with Scratch() as scratch:
        tracer = Tracer(network, batch[:2], settings, scratch, torch.device("cpu"))
        tracer.check_settings([target])
        try:
            job, path = (
                ConversionJob(tracer.write(target.source, limit, silent), signature, settings),
                scratch / target.file,
            )
            caller.call("Converting", convert, target.converter, job, path)
            if not (runtime := target.runtime()):
                return None
            outputs = caller.call("Running", run_model_file, path, runtime, batch.numpy())
        except ConversionError as error:
            return str(error)
    if not match_at_fp32(outputs, run_network(tracer.network, batch)):
        return "It converts, but then gives other outputs."
    return None


class Exporter:
    def __init__(
        self,
        checkpoint: Model,
        tracer: Tracer,
        samples: ExportSamples,
        qat: bool,
        progress: Progress,
        recognizer: RecognizerExporter | None = None,
    ) -> None:
        self._recognizer = recognizer
        self.checkpoint, self.tracer, self.samples, self.progress = checkpoint, tracer, samples, progress
        self.settings, self.qat = tracer.settings, qat
        self.reference = Reference.of(checkpoint, samples.for_metrics, samples.for_calibration, progress)
        self._shared = IsolatedCaller(self.settings.time_limit, progress, "shared")

    def bundle(self, target: Target, precision: str, folder: Path, run_name: str, run_folder: str) -> Exported:
        """Writes `folder`, or FOLDER-2 and so on. A bundle that fails its check is kept, and refuses to load."""
        initial = Exported(
            target=target.name, precision=precision, path=str(folder), run=run_name, status="failed", message=""
        )
        metrics = self.reference.metrics
        initial.metric, initial.checkpoint_metrics = self.checkpoint.evaluator.main_metric(metrics), metrics
        initial.split, initial.left_out = "val" if self.samples.val else "train", self.samples.left_out
        main_output = self.reference.outputs[OUTPUT]
        initial.tolerance = tolerances.RELATIVE.get(precision, tolerances.FP32 * tolerances.magnitude(main_output))
        manifest = Manifest(
            **dict(self.checkpoint.signature),
            target=target.name,
            precision=precision,
            model=target.file,
            checksums={},
            run=run_folder,
        )
        with storage.staging_folder(folder) as draft:
            result = initial
            for attempt in self._attempts(target, draft, manifest, initial):
                if result.samples and attempt.status == "failed" and not attempt.samples:
                    result.message += f" Keeping more layers in float was tried. {attempt.message}"
                else:
                    result = attempt
            if self._recognizer:
                result = self._recognizer.add_to(draft, target, manifest, result)
            manifest.verification = result.model_dump(exclude={"path"})
            cases, result.check_outputs = self._test_cases(target, result), {}
            fill(draft, manifest, cases, result.evaluation)
            if self.samples.trained_on:
                self.samples.trained_on.for_bundle().save(draft)
            result.path = str(storage.move_to_unused(draft, folder))
        return result

    def _attempts(self, target: Target, draft: Path, manifest: Manifest, initial: Exported) -> Iterator[Exported]:
        """Keeps ever more layers in float, until an attempt passes or cannot be measured."""
        try:
            for float_layers in self._float_layers(initial.precision):
                result = self._attempt(target, float_layers, draft, manifest, initial.model_copy())
                inexact = result.status == "failed" and result.samples
                if inexact and initial.precision == "int8" and self._calibration.constant_inputs:
                    result.message += " The training samples that it was calibrated on are all alike: look at them."
                yield result
                if not inexact:
                    return
        except ConversionError as error:
            yield initial.model_copy(
                update={"message": f"The network could not be converted to {target.title}. {error}"}
            )

    def _float_layers(self, precision: str) -> Iterator[list[QuantizableLayer]]:
        yield []
        if precision == "int8" and not self._calibration.constant_inputs:
            yield from float_fallbacks(self._sensitivity)

    def _attempt(
        self, target: Target, float_layers: list[QuantizableLayer], draft: Path, manifest: Manifest, result: Exported
    ) -> Exported:
        shutil.rmtree(draft)
        draft.mkdir()
        manifest.checksums = {}
        caller = replace(self._shared, place=target.place)
        job = ConversionJob(
            self._intermediate(target.source), self.checkpoint.signature, self.settings, result.precision
        )
        if result.precision == "int8":
            job.calibration = self._calibration.only(
                [layer for layer in self._calibration.layers if layer not in float_layers]
            )
        caller.call(f"Converting to {target.title}", convert, target.converter, job, draft / target.file)
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        manifest.checksums = {path.relative_to(draft).as_posix(): checksum(path) for path in files}
        result.bytes = sum(path.stat().st_size for path in files)
        result.float_layers = [layer.title for layer in float_layers]
        write_manifest(draft, manifest)

        message = f"Scoring the {target.title} model"
        if runtime := target.runtime():
            references = [self.reference, *([] if result.precision == "fp32" else self._extra_references)]
            try:
                result = caller.call(message, measure, draft, runtime, references, self._check_inputs, result, message)
            except ConversionError as error:
                result.message = f"The {target.title} file was written, but its runtime cannot run it: {error}"
                return result
        return with_verdict(result, self.checkpoint.evaluator, self.settings.max_loss, target.absent())

    def _intermediate(self, kind: str) -> Path:
        return self.tracer.write(kind, self.settings.time_limit, self.progress)

    @cached_property
    def _extra_references(self) -> list[Reference]:
        return [Reference.of(self.checkpoint, group, (), self.progress) for group in self.samples.extra_groups()]

    @cached_property
    def _calibration(self) -> Calibration:
        graph, rows = self._intermediate("onnx"), calibration_inputs(self.checkpoint, self.samples.for_calibration)
        calibration = self._shared.call("Calibrating", calibrate, graph, rows)
        if not calibration.layers:
            raise ConversionError("It has no convolution or linear layer, other than its last, to compute in INT8.")
        return replace(calibration, qat=self.qat)

    @cached_property
    def _sensitivity(self) -> dict[QuantizableLayer, float]:
        return self._shared.call(
            "Measuring the sensitivity of the layers", layer_sensitivity, self._intermediate("onnx"), self._calibration
        )

    @cached_property
    def _check_inputs(self) -> NDArray[np.float32]:
        return synthetic_inputs(self.checkpoint, self.reference.records)

    def _test_cases(self, target: Target, result: Exported) -> list[Case]:
        """A device should repeat what its runtime gave here. Where that could not run, it is held to the checkpoint,
        and may differ twice as much as a stand-in runtime, which has passed on the real samples."""
        if result.status == "failed" or (result.runs and not has_template(f"python/runtimes/{target.name}.py.jinja")):
            return []
        inputs, outputs, precision, allowed = self._check_inputs, result.check_outputs, result.precision, {}
        expected = outputs if result.runs else self.checkpoint.backend.run(inputs)
        for name, values in expected.items():
            magnitude = max(map(tolerances.magnitude, (values, self.reference.outputs[name])))
            allowed[name] = max(tolerances.ON_DEVICE[precision] * magnitude, tolerances.fp32_limit(name, values))
            if outputs and precision != "fp32":
                allowed[name] = max(allowed[name], 2 * float(np.abs(outputs[name] - values).max()))
        count = 1 if result.runs and inputs.nbytes > _CHECK_BYTES else len(inputs)
        return [Case(inputs[[row]], take_rows(expected, [row]), allowed) for row in range(count)]


def calibration_inputs(model: Model, train: Sequence[Record]) -> NDArray[np.float32]:
    """Inputs from as many samples as fit the memory budget. With tiles, each sample gives random ones."""
    capacity = _CALIBRATION_BYTES // (4 * math.prod(model.signature.input.shape))
    wanted, rng = int(np.clip(capacity, *_CALIBRATION_ROWS)), np.random.default_rng(0)
    positions = fixed_permutation(len(train))[:wanted]
    shuffled = (rng.permutation(model.prepare([model_input(train[at])])) for at in positions)
    return rng.permutation(np.concatenate([rows[: wanted // len(positions)].copy() for rows in shuffled]))
