"""From a run to bundles, each proven in its runtime."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch

from lenscast import storage
from lenscast.cast.conversion import Conversion, ConversionError
from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS, Target
from lenscast.cast.verification import Verifier
from lenscast.config import Settings, resolve
from lenscast.datasets.checking import check
from lenscast.datasets.old_names import under_old_names
from lenscast.errors import LenscastError
from lenscast.progress import Progress, silent
from lenscast.runs.run import Run
from lenscast.runs.start import relative
from lenscast.runtime.bundle import Manifest, checksum, write_manifest
from lenscast.runtime.model import Model, input_of
from lenscast.runtime.signature import Signature
from lenscast.training.device import pick_device
from lenscast.training.order import in_batches, mixed
from lenscast.training.saved import TorchBackend, load_network

_CALIBRATION_SAMPLES = 128


def export(
    run: Run | str | PathLike[str],
    targets: str | Sequence[str] = "onnx",
    precision: str | None = None,
    out: str | PathLike[str] | None = None,
    progress: Progress = silent,
    settings: Settings | None = None,
) -> list[Exported]:
    """One bundle for each target, in a new folder under `out` or the project's `exports`.

    The precision is fp32 unless given, or INT8 where a quantisation-aware run's target has it. `settings` may change
    the `cast` section. A bundle that fails its check is kept, marked as failed, and refuses to load.
    """
    run = run if isinstance(run, Run) else Run(run)
    config = resolve(run.config.model_dump(), settings or {})
    names = [name.strip().lower() for name in targets.split(",")] if isinstance(targets, str) else targets
    wanted = [(TARGETS[name], _precision(TARGETS[name], precision, config.core.qat)) for name in dict.fromkeys(names)]
    progress("Loading the run", 0, 0)
    project, (network, signature) = run.project, load_network(run)
    parent = Path(out or project.folder / "exports").expanduser().resolve()
    parent.mkdir(parents=True, exist_ok=True)
    check(project, progress)

    device = pick_device("cpu" if config.core.cast2cpu else config.core.device)
    checkpoint = Model(signature, TorchBackend(network, device))
    train, val = (
        list(filter(checkpoint.decoder.can_score, under_old_names(project, run.classes, project.index.records(split))))
        for split in ("train", "val")
    )
    if not (records := val or train):
        raise LenscastError(f"The project has no samples left, of the classes of {run.name}, to check an export on.")
    verifier = Verifier(checkpoint, records, config.cast.max_loss, progress)
    shown = [input_of((train or val)[at]) for at in mixed(len(train or val))[:_CALIBRATION_SAMPLES]]
    example = torch.from_numpy(checkpoint.prepare((shown * 2)[:2]))
    conversion = Conversion.of(network, example, config.cast.opset, device)
    conversion.calibration = lambda: (
        checkpoint.prepare(shown[at] for at in batch) for batch in in_batches(range(len(shown)), 4)
    )
    return [
        _bundle(run, signature, target, replace(conversion, precision=bits), verifier, parent, progress)
        for target, bits in wanted
    ]


def _precision(target: Target, asked: str | None, qat: bool) -> str:
    precision = asked.lower() if asked else "int8" if qat and "int8" in target.precisions else "fp32"
    if precision not in target.precisions:
        raise LenscastError(f"{target.title} is exported as {' or '.join(target.precisions)}, not as '{asked}'.")
    return precision


def _bundle(
    run: Run,
    signature: Signature,
    target: Target,
    conversion: Conversion,
    verifier: Verifier,
    parent: Path,
    progress: Progress,
) -> Exported:
    precision = conversion.precision
    folder = storage.unused(parent / f"{run.name}-{target.name}{'' if precision == 'fp32' else f'-{precision}'}")
    result = Exported(
        target=target.name, precision=precision, path=str(folder), run=run.name, status="failed", message=""
    )
    manifest = Manifest(
        **dict(signature),
        target=target.name,
        precision=precision,
        model=target.file,
        checksums={},
        run=relative(run.folder, folder),
    )
    with storage.atomic_folder(folder) as draft:
        progress(f"Converting to {target.title}", 0, 0)
        try:
            conversion.write(target, draft / target.file)
        except ConversionError as error:
            result.message = f"The network could not be converted to {target.title}. {error}"
        else:
            files = sorted(path for path in draft.rglob("*") if path.is_file())
            manifest.checksums = {path.relative_to(draft).as_posix(): checksum(path) for path in files}
            result.bytes = sum(path.stat().st_size for path in files)
            write_manifest(draft, manifest)
            verifier.verify(draft, result)
        manifest.verification = result.model_dump(exclude={"path"})
        write_manifest(draft, manifest)
    return result
