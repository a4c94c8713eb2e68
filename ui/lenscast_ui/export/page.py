"""Export: a wizard from a run to a file that has been proven in its runtime."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QStackedWidget, QWidget

from lenscast.cast.result import Exported
from lenscast.runtime.decoders import DECODERS
from lenscast_ui.export.options import DEFAULT_TARGET, Options
from lenscast_ui.export.proof import Proof
from lenscast_ui.export.start import Default, Earlier, Model, stock_of
from lenscast_ui.export.working import Working
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import in_thread
from lenscast_ui.page import Page
from lenscast_ui.permission import may_run_code
from lenscast_ui.widgets import (
    STRETCH,
    Badge,
    Button,
    Card,
    Divider,
    EmptyState,
    Text,
    ask,
    boxed,
    clear,
    column,
    restyle,
    row,
    scrolling,
)
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

_STEPS = {"model": "Model", "options": "Target", "working": "Convert and check", "proof": "Proof"}


class ExportPage(Page):
    key, title = "export", "Export"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.step = "loading"
        self.proofs: list[Proof] = []
        self._models: dict[Path, Model] = {}
        self._wanted: Path | None = None  # the run that the user has asked for, else the newest is offered
        self._used_options = False
        self._metric = DECODERS[self.project.task].metric if self.project.task in DECODERS else ""
        self._worker = Worker(self)
        self.default, self.earlier, self.options = Default(), Earlier(self._metric), Options()
        self.working = Working()
        self._proofs = column(gap=12)
        train = Button("Go to Train", on_click=partial(workspace.go, "train"))
        self._pages = {
            "loading": QWidget(),
            "empty": Card(
                EmptyState("export", "No model to export yet", "Train one first, and it will be offered here.", train)
            ),
            "model": boxed(column(self.default, (self.earlier, 1), gap=12)),
            "options": scrolling(column(self.options, STRETCH)),
            "working": boxed(column(self.working, STRETCH)),
            "proof": scrolling(column(self._proofs, STRETCH)),
        }
        self._stack = QStackedWidget()
        for page in self._pages.values():
            self._stack.addWidget(page)
        self._marks = {key: (Badge(str(number)), Text(text)) for number, (key, text) in enumerate(_STEPS.items(), 1)}
        trail = [part for mark in self._marks.values() for part in (boxed(column(Divider()), 28), *mark)]
        self._trail = boxed(row(*trail[1:], STRETCH, gap=10, margin=(0, 4, 0, 4)))
        self.back_button = Button("Back", "chevron-left", on_click=partial(self._go, "model"))
        self.tools.addWidget(self.back_button)
        self.body.addWidget(self._trail)
        self.body.addWidget(self._stack, 1)
        self.subtitle.setText("A model that has been proven in its runtime")
        self.primary.clicked.connect(self._go_on)
        self.default.options_button.clicked.connect(lambda: self._go("options"))
        self.default.run.chosen.connect(self._want)
        self.earlier.chosen.connect(lambda result: self._prove([result]))
        self.options.changed.connect(lambda: self._go(self.step))
        workspace.runs_changed.connect(self._take_stock)
        workspace.exports_changed.connect(self._take_stock)
        self._go("loading")
        self._take_stock()

    def reveal(self, **request: Any) -> None:
        if self.step != "working":
            self._wanted = request["run"].folder
            self._go("loading")
            self._take_stock()

    def command(self) -> list[str]:
        if not (run := self.default.run.value()):
            return super().command()
        targets, precision, out = self._request()
        arguments = ["export", str(run), "--to", ",".join(targets), "--precision", precision]
        return [*arguments, "--out", str(out)] if out else arguments

    def may_close(self) -> bool:
        text = "The run is kept, and can be exported again later."
        return self.step != "working" or bool(ask(self, "Cancel the export?", text, "Cancel the export"))

    def _request(self) -> tuple[list[str], str, Path | None]:
        if self._used_options:
            return self.options.chosen_targets(), self.options.precision(), self.options.out
        return [DEFAULT_TARGET], self._models[self.default.run.value()].precision, None

    def _go_on(self) -> None:
        self.banner.hide()
        if self.step == "proof":
            self._go("model")
        elif may_run_code(self, self.project):
            job = self._worker.call("lenscast:export", self.default.run.value(), *self._request(), progress=True)
            job.then(self._finish, partial(self._fail, self.step)).cancelled.connect(partial(self._go, self.step))
            self.working.follow(job)
            self._go("working")

    def _finish(self, results: list[Exported]) -> None:
        self._prove(results)
        self.workspace.exports_changed.emit()

    def _fail(self, step: str, failure: Failure) -> None:
        self.banner.fail(failure)
        self._go(step)

    def _prove(self, results: list[Exported]) -> None:
        clear(self._proofs)
        self.proofs = [Proof(result, self._metric, self.project.task == "regress") for result in results]
        for proof in self.proofs:
            self._proofs.addWidget(proof)
        self._go("proof")

    def _go(self, step: str) -> None:
        self.step = step
        if step in ("model", "options"):
            self._used_options = step == "options"
        self._stack.setCurrentWidget(self._pages[step])
        self._trail.setVisible(step in _STEPS)
        self.copy_button.setVisible(step in _STEPS)
        for key, (badge, text) in self._marks.items():
            restyle(badge, tone="info" if key == step else "neutral")
            restyle(text, role="strong" if key == step else "muted")
        self.back_button.setVisible(step == "options")
        self.primary.set(*("Export another", "plus") if step == "proof" else ("Export", "export"))
        self.primary.setEnabled(
            step in ("model", "proof") or (step == "options" and bool(self.options.chosen_targets()))
        )
        self.set_state("Exporting" if step == "working" else "")

    def _want(self, run: Path) -> None:
        self._wanted = run
        self.default.show_precision(self._models[run].precision)

    def _take_stock(self) -> None:
        in_thread(self, stock_of, self.project.folder).then(self._show_stock, self.banner.fail)

    def _show_stock(self, stock: tuple[dict[Path, Model], list[Exported]]) -> None:
        self._models, exports = stock
        self.default.run.set_choices({folder: model.words for folder, model in self._models.items()})
        if run := self._wanted if self._wanted in self._models else next(iter(self._models), None):
            self.default.run.set_value(run)
            self.default.show_precision(self._models[run].precision)
        self.earlier.fill(exports)
        if self.step in ("loading", "empty", "model") or (self.step == "options" and not run):
            self._go("model" if run else "empty")
