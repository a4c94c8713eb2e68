"""Exports a run to bundles, and verifies each in its runtime."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from lenscast.cast.destinations import choices_for, destination
from lenscast.cast.exporter import Exporter
from lenscast.cast.recognizer import RecognizerExporter
from lenscast.cast.reference import ExportSamples
from lenscast.cast.result import Exported, store_evaluation
from lenscast.cast.target import Target
from lenscast.cast.targets import TARGETS
from lenscast.cast.tracing import Tracer
from lenscast.config import Config, Settings, resolve
from lenscast.config.layers import stack
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress, silent
from lenscast.core.storage import Scratch
from lenscast.datasets.importing.verification import verify_samples
from lenscast.models.device import pick_device
from lenscast.models.load import TorchBackend, load_network
from lenscast.project import Project
from lenscast.runs.folders import claim_export, relative_path
from lenscast.runs.holdout import trained_on
from lenscast.runs.run import Run
from lenscast.runtime.model import Model, model_input
from lenscast.runtime.signature import Signature

TargetChoice = tuple[Target, str]
_DEVICE_KEYS = ("core.cast2cpu", "core.device")


def select_targets(
    targets: str | Sequence[str], precision: str | None, signature: Signature, config: Config
) -> list[TargetChoice]:
    """Each of `targets` is a name, or 'name:precision'."""
    chosen: dict[tuple[str, str], TargetChoice] = {}
    for entry in filter(str.strip, targets.split(",") if isinstance(targets, str) else targets):
        name, _, requested = (part.strip() for part in entry.lower().partition(":"))
        target = TARGETS[name]
        default = "int8" if config.core.qat and "int8" in target.precisions else "fp32"
        selected = requested or (precision or config.cast.precision or default).lower()
        if refusal := target.refusal(selected, signature, config.cast):
            raise LenscastError(refusal)
        if not target.converts_here():
            raise LenscastError(target.how_to_install())
        chosen[name, selected] = target, selected
    if not chosen:
        raise LenscastError(f"Name a target to export to: {', '.join(TARGETS)}.")
    return list(chosen.values())


def export(
    run: Run | str | PathLike[str],
    targets: str | Sequence[str] = "onnx",
    precision: str | None = None,
    out: str | PathLike[str] | None = None,
    progress: Progress = silent,
    settings: Settings | None = None,
    place: str | None = None,
) -> list[Exported]:
    """One bundle for each target, in a new folder under `out` or the project's `exports`.

    In place of `targets`, the `place` where the model will run can choose the target and its precisions.

    A target may name its own precision, as in 'openvino:int8'. Otherwise that is `precision`, then `cast.precision`,
    then INT8 for a quantisation-aware run, then fp32. `settings` may change the `cast` section, `core.cast2cpu` and
    `core.device`. A bundle that fails its check is kept, marked as failed, and refuses to load.
    """
    run = run if isinstance(run, Run) else Run(run)
    config = resolve(run.config.model_dump(), settings or {})
    _refuse_training_settings(settings or {})
    if place and targets != "onnx":
        raise LenscastError("A place chooses the target itself, so name either a place or targets.")
    if place:
        destination(place)  # refuses an unknown one before any work
    progress("Loading the run", 0, 0)
    project, (network, signature) = run.project, load_network(run)
    if place:
        targets = [f"{name}:{precision or usual}" for name, usual in choices_for(place, signature, config)]
    chosen = select_targets(targets, precision, signature, config)
    checkpoint = Model(signature, TorchBackend(network, device_for(config)))
    parent = Path(out or project.folder / "exports")
    return export_network(network, checkpoint, project, chosen, config, parent, run, progress)


def _refuse_training_settings(settings: Settings) -> None:
    for section, values in stack(settings).items():
        for key in [f"{section}.{name}" for name in values] if isinstance(values, dict) else [section]:
            if section != "cast" and key not in _DEVICE_KEYS:
                raise LenscastError(
                    f"An export cannot change {key}, which belongs to the run. It takes the cast settings, "
                    f"{' and '.join(_DEVICE_KEYS)}."
                )


def device_for(config: Config) -> torch.device:
    return pick_device("cpu" if config.core.cast2cpu else config.core.device)


def export_network(
    network: nn.Module,
    checkpoint: Model,
    project: Project,
    chosen: list[TargetChoice],
    config: Config,
    parent: Path,
    run: Run | None,
    progress: Progress,
) -> list[Exported]:
    """`checkpoint` runs the network as it is. Bundles are named after the run, or else after the network's class."""
    name, classes = (run.name, run.classes) if run else (type(network).__name__, checkpoint.classes)
    verify_samples(project, progress)
    samples = ExportSamples.of(project, classes, checkpoint.evaluator, trained_on(run) if run else None)
    if not (train := samples.for_calibration):
        raise LenscastError(f"The data has no samples, of the classes of {name}, to check an export on.")
    example = torch.from_numpy(checkpoint.prepare(map(model_input, (train[0], train[-1])))[[0, -1]])
    with Scratch() as scratch:
        tracer = Tracer(network, example, config.cast, scratch, device_for(config))
        tracer.check_settings([target for target, _ in chosen])
        parent = parent.expanduser().resolve()
        parent.mkdir(parents=True, exist_ok=True)
        recognizer = RecognizerExporter.of(run, export, checkpoint, samples.for_metrics, config, progress)
        exporter, results = Exporter(checkpoint, tracer, samples, config.core.qat, progress, recognizer), []
        for target, precision in chosen:
            suffix = "" if precision == "fp32" else f"-{precision}"
            folder = claim_export(project, parent / f"{name}-{target.name}{suffix}")
            origin = (run.name, relative_path(run.folder, folder)) if run else ("", "")
            results.append(exporter.bundle(target, precision, folder, *origin))
            store_evaluation(project, results[-1])
        return results
