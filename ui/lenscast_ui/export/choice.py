"""The wizard's first page: which model, for where, and what that will take."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QFileDialog

from lenscast.cast.places import DESTINATIONS, Pick
from lenscast.cast.targets import TARGETS
from lenscast.core.wording import listed
from lenscast_ui.export.inventory import Model, Stock
from lenscast_ui.export.options import Options
from lenscast_ui.export.places import Places
from lenscast_ui.export.wording import described
from lenscast_ui.widgets import (
    STRETCH,
    Banner,
    Button,
    Card,
    Divider,
    Line,
    Select,
    Text,
    Tile,
    boxed,
    plain_tip,
    row,
)

_IN_PROJECT = "The project's exports folder"
_CHECKED = "Each file is reloaded and scored on your validation data."


class Choice(Card):
    """`relative` says that the task's metric is an error, which may grow by a share, and not a score in points."""

    changed = Signal()
    install_requested = Signal()

    def __init__(self, relative: bool) -> None:
        self.out: Path | None = None
        self.expert = False
        self._stock = Stock({}, [], {}, {})
        self.run = Select(name="Model")
        self.run.setMinimumWidth(380)
        self.options_button = Tile("Choose for myself", "Any targets, any precision", "sliders", outlined=True)
        self.places, self.options = Places(self.options_button), Options()
        self.question, self.about = Text("", "heading"), Text("", "muted", wrap=True)
        self.notice = Banner(closable=False)
        self.loss = QDoubleSpinBox(decimals=1, singleStep=0.5, maximum=100, suffix=" %" if relative else " points")
        self.loss.setAccessibleName("The accuracy that may be given up")
        self.loss.setToolTip(plain_tip("An FP16 or INT8 export that loses more on your data fails."))
        words = Text("Error may grow by" if relative else "Accuracy may drop by", "muted")
        self._allowance = boxed(row(words, self.loss, 16))
        self._place = Line(_IN_PROJECT)
        self._home_button = Button("Use the project's", kind="quiet", on_click=partial(self.set_out, None))
        folder = Button("Choose a folder", "folder", on_click=self._choose_out)
        super().__init__(
            row(self.question, STRETCH, Text("Model", "muted"), self.run),
            self.places,
            self.options,
            self.about,
            self.notice,
            Divider(),
            row(self._allowance, Text("Save in", "muted"), (self._place, 1), self._home_button, folder),
            gap=12,
            margin=20,
        )
        self._home_button.hide()
        self.run.chosen.connect(self._offer)
        self.places.changed.connect(self._explain)
        self.options.changed.connect(self._explain)

    @property
    def model(self) -> Model | None:
        return self._stock.models.get(self.run.value())

    def picks(self) -> list[Pick]:
        if not self.model:
            return []
        return self.options.value() if self.expert else self.model.picks[self.places.value()]

    def max_loss(self) -> float | None:
        """None where the run's own setting holds."""
        changed = self.model and round(100 * self.model.max_loss, 1) != self.loss.value()
        return round(self.loss.value() / 100, 3) if changed and not self._allowance.isHidden() else None

    def uninstalled(self) -> list[str]:
        return [name for name in self._targets() if self._stock.missing[name]]

    def show_stock(self, stock: Stock, wanted: Path | None) -> None:
        before, self._stock = self.run.value(), stock
        self.run.set_choices({folder: model.words for folder, model in stock.models.items()})
        self.run.set_value(wanted if wanted in stock.models else next(iter(stock.models), None))
        self._offer(keep_loss=self.run.value() == before)

    def set_expert(self, expert: bool) -> None:
        if expert and not self.expert:
            self.options.set_value(self.picks())
        self.expert = expert
        self._explain()

    def set_out(self, folder: Path | None) -> None:
        self.out = folder
        self._place.setText(str(folder or _IN_PROJECT))
        self._home_button.setVisible(folder is not None)

    def _choose_out(self) -> None:
        if chosen := QFileDialog.getExistingDirectory(self, "Choose where the export goes"):
            self.set_out(Path(chosen))

    def _targets(self) -> list[str]:
        return list(dict.fromkeys(pick.target for pick in self.picks()))

    def _offer(self, _: object = None, keep_loss: bool = False) -> None:
        if model := self.model:
            self.places.offer(model)
            self.options.offer(model, self._stock)
            if not keep_loss:
                self.loss.setValue(100 * model.max_loss)
        self._explain()

    def _explain(self) -> None:
        self.question.setText("Tick each export to make" if self.expert else "Where will the model run?")
        self.places.setVisible(not self.expert)
        self.about.setVisible(not self.expert)
        self.options.setVisible(self.expert)
        self._allowance.setVisible(any(pick.precision != "fp32" for pick in self.picks()))
        if self.model and not self.expert:
            self.about.setText(self._about(self.model, self._targets()[0]))
        self.notice.hide()
        if names := self.uninstalled():
            packages = dict.fromkeys(package for name in names for package in self._stock.missing[name])
            message = f"To export to {listed(TARGETS[name].title for name in names)}, install {listed(packages)}."
            self.notice.say(f"{message} That needs the internet.", actions={"Install": self.install_requested.emit})
        self.changed.emit()

    def _about(self, model: Model, name: str) -> str:
        place, absent = DESTINATIONS[self.places.value()], self._stock.absent[name]
        passed_over = place.targets[: place.targets.index(name)]
        reasons = [model.refusals[Pick(other, place.precisions[0])] for other in passed_over]
        proof = f"{absent} The bundle gets a check that completes the proof on the device." if absent else _CHECKED
        return " ".join([*reasons, described(name), proof])
