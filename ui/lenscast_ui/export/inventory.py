"""The runs to export, earlier exports and missing converters. It reads the disk, so call it on a thread."""

from importlib import invalidate_caches
from pathlib import Path
from typing import NamedTuple

from lenscast.cast.candidates import Shrunk, too_heavy
from lenscast.cast.destinations import DESTINATIONS, ExportChoice, choices_for
from lenscast.cast.result import Exported, exports_of
from lenscast.cast.target import PRECISIONS
from lenscast.cast.targets import TARGETS
from lenscast.project import Project
from lenscast.runs.compare import run_caption, summarise
from lenscast.runs.run import Run
from lenscast_ui.setting_names import model_title
from lenscast_ui.status import score_text


class ExportableRun(NamedTuple):
    caption: str
    picks: dict[str, list[ExportChoice]]  # for each destination
    refusals: dict[ExportChoice, str]
    max_loss: float
    trained_for_int8: bool
    shrinkable: bool
    too_heavy: dict[str, str | None]  # for each destination, why
    shrunk: Shrunk | None  # the comparison that it came from


class ExportInventory(NamedTuple):
    models: dict[Path, ExportableRun]  # by the run's folder, newest first
    exports: list[Exported]  # newest first
    missing: dict[str, list[str]]  # for each target, the packages to install
    absent: dict[str, str | None]  # for each target, why it cannot be run here


def load_inventory(folder: Path) -> ExportInventory:
    project, models = Project(folder), {}
    runs = Run.all(project)
    best = {row.run for row in summarise(runs) if row.best}
    for run in reversed(runs):
        record, config = run.record, run.config
        if (score := score_text(run)) and (signature := record.signature):
            model = model_title(record.plan.backbone) if record.plan else ""
            caption = [run_caption(run.name, run.notes.title), model, score, "best" * (run.folder in best)]
            refusals = {
                ExportChoice(name, precision): reason
                for name in TARGETS
                for precision in PRECISIONS
                if (reason := TARGETS[name].refusal(precision, signature, config.cast))
            }
            picks = {name: choices_for(name, signature, config) for name in DESTINATIONS}
            models[run.folder] = ExportableRun(
                " · ".join(filter(None, caption)),
                picks,
                refusals,
                config.cast.max_loss,
                config.core.qat,
                signature.input.kind == "image",
                {name: too_heavy(run, name) for name in DESTINATIONS},
                Shrunk.of(run),
            )
    invalidate_caches()  # a converter may just have been installed
    missing = {name: TARGETS[name].missing() for name in TARGETS}
    return ExportInventory(
        models, exports_of(project)[::-1], missing, {name: TARGETS[name].absent() for name in TARGETS}
    )
