"""Inspection: bad pictures that would pass against good ones that would be rejected, for each threshold."""

from contextlib import suppress
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMenu

from lenscast.core.errors import LenscastError
from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.decoders.classify import wilson
from lenscast.runtime.metrics.inspection import Tradeoff, good_class, has_alarms
from lenscast_ui.evaluate.choosers import View
from lenscast_ui.evaluate.dial import ACROSS, Dial
from lenscast_ui.evaluate.scored import Scored
from lenscast_ui.widgets import STRETCH, Button, Segments, Select, Stat, Text, boxed, column, row

_SIDES = {"escapes": "Escapes", "rejects": "False rejects"}
_LIMITS = 0, 0.01, 0.05, 0.1  # shares
_NO_GOOD = "Every picture here has something labelled. Add good ones, with nothing in them, to count false rejects."


class EscapesView(View):
    when_empty = "None"

    def __init__(self) -> None:
        super().__init__()
        self.dial, self.good = Dial(self, ("Escapes", "False rejects")), Select(name="Class of good pictures")
        self.escapes, self.rejects = Stat("Escapes"), Stat("False rejects")
        self.side, self.note = Segments(_SIDES), Text(_NO_GOOD, "caption", wrap=True)
        self.find_button = Button("Find", "spark", "quiet", tip="The best threshold for a limit on one of the two")
        self.find_button.setMenu(menu := QMenu(self.find_button))
        menu.aboutToShow.connect(self._offer_thresholds)
        self._good_part = boxed(row(Text("Good class", "muted"), (self.good, 1)))
        self._calm = QTimer(self, singleShot=True, interval=150)  # the pictures wait until the threshold rests
        figures, controls = row((self.escapes, 1), (self.rejects, 1)), row((self.dial.controls, 1), self.find_button)
        foot = row(self.side, STRETCH, self.dial.keeping)
        self.setLayout(column(self._good_part, figures, self.note, (self.dial.plot, 1), controls, foot, gap=6))
        self.good.chosen.connect(self._choose_good)
        self.side.chosen.connect(self._pick)
        self._calm.timeout.connect(self._pick)
        self.dial.moved.connect(self._show_cut)
        self.dial.moved.connect(self._calm.start)
        self.dial.keep_asked.connect(lambda threshold: self.threshold_chosen.emit(threshold, self.good.value()))

    @staticmethod
    def title(scored: Scored) -> str | None:
        one_class_each = scored.kind == AnswerKind.CLASS and scored.evaluation.confusion and scored.evaluation.outcomes
        return "Pass or reject" if one_class_each or has_alarms(scored.evaluation) else None

    def present(self, scored: Scored) -> None:
        self._evaluation = scored.evaluation
        classes = (
            sorted(scored.evaluation.classes, key=lambda each: -each.samples) if scored.kind == AnswerKind.CLASS else []
        )
        names = [figures.name for figures in classes]
        self.good.set_choices({name: name for name in names})
        self.good.set_value(scored.signature.details.good or good_class(names))
        self._good_part.setVisible(bool(names))
        self.dial.begin(scored, may_keep=True)
        self._draw()

    def _choose_good(self) -> None:
        self._draw()
        self.dial.forget_kept()

    def _draw(self) -> None:
        self._tradeoff = Tradeoff(self._evaluation, self.good.value())
        self.dial.draw(self._tradeoff.curves(ACROSS))
        self.note.setVisible(not (self._tradeoff.good or self.good.count()))
        self.find_button.setEnabled(bool(self._tradeoff.good or self._tradeoff.bad))
        self._show_cut()
        self._pick()

    def _offer_thresholds(self) -> None:
        """Each with what it costs on the other side. A limit that cannot be kept, or changes nothing, is left out."""
        tradeoff, menu = self._tradeoff, self.find_button.menu()
        menu.clear()

        def offer(words: str, threshold: float) -> None:
            cut = tradeoff.at(threshold)
            cost = f"{cut.escapes:,} of {cut.bad:,} escape, {cut.false_rejects:,} of {cut.good:,} rejected"
            menu.addAction(f"{words}\t{cost}", partial(self.dial.field.setValue, threshold))

        for name, find in (("escapes", tradeoff.for_escapes), ("false rejects", tradeoff.for_false_rejects)):
            offered = set()
            for share in _LIMITS:
                with suppress(LenscastError):
                    if (threshold := find(share)) not in offered:
                        offered.add(threshold)
                        offer(f"At most {share:.0%} {name}" if share else f"No {name}", threshold)
            menu.addSeparator()
        if tradeoff.good and tradeoff.bad:
            offer("The best balance", tradeoff.balanced())

    def _show_cut(self) -> None:
        cut = self._tradeoff.at(self.dial.value)
        sides = (self.escapes, cut.escapes, cut.bad, "bad"), (self.rejects, cut.false_rejects, cut.good, "good")
        for stat, count, total, kind in sides:
            stat.set(f"{count / total:.1%}" if total else "–", f"{count:,} of {total:,} {kind} pictures")
            stat.setToolTip("95% interval {:.1%} to {:.1%}".format(*wilson(count, total)) if total else "")

    def _pick(self) -> None:
        if self.isHidden():  # another tab was chosen while the pictures waited
            return
        if self.side.value() == "escapes":
            self.picked.emit("Bad, and passed", self._tradeoff.escaped(self.dial.value))
        else:
            self.picked.emit("Good, and rejected", self._tradeoff.falsely_rejected(self.dial.value))
