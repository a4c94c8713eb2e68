"""The tabs that group errors: images by type of error, and misread lines by confused characters."""

from collections import defaultdict

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QButtonGroup

from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast.runtime.metrics.marks import ERRORS
from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.evaluate.views import EvaluationView
from lenscast_ui.icons import dot
from lenscast_ui.outcomes.differences import differences
from lenscast_ui.outcomes.marks import MarkStyle, error_marks, verdict_colour
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, column, row
from lenscast_ui.widgets.table import TableWidget

_MEANINGS = {
    "missed": "Labelled, and not found",
    "false": "Found where nothing is labelled",
    "wrong class": "Found in the right place, as another class",
    "badly placed": "Found, but it overlaps its label too little",
    "misread": "Found, but read as another text",
}
_MAX_PAIRS = 100


class MistakesView(EvaluationView):
    place = "filtered"
    empty_text = "No picture has such a mistake"

    def __init__(self) -> None:
        super().__init__()
        self.filters: dict[str | None, Button] = {None: Button("All", kind="quiet")}
        self.filters |= {verdict: Button(verdict, kind="quiet", tip=_MEANINGS[verdict]) for verdict in ERRORS}
        self._group = QButtonGroup(self)
        for button in self.filters.values():
            button.setCheckable(True)
            self._group.addButton(button)
        self.filters[None].setChecked(True)
        self.setLayout(row(*self.filters.values(), STRETCH, gap=0))
        self.setMinimumWidth(300)  # or long counts would widen the window
        self._group.buttonClicked.connect(self._pick)
        theme.changed.connect(self._show_dots)  # after the buttons have redrawn their own icons
        self._show_dots()

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        return "Mistakes" if result.has_marks else None

    def present(self, result: RunEvaluation) -> None:
        self._result = result
        for verdict in ERRORS:
            self.filters[verdict].setText(f"{verdict.capitalize()} {result.evaluation.errors.get(verdict, 0):,}")
            self.filters[verdict].setVisible(bool(result.evaluation.errors.get(verdict)))
            if self.filters[verdict].isHidden() and self.filters[verdict].isChecked():
                self.filters[None].setChecked(True)
        self._pick()

    def _show_dots(self) -> None:
        for verdict in ERRORS:
            self.filters[verdict].setIconSize(QSize(16, 16))
            self.filters[verdict].setIcon(dot(verdict_colour(verdict)))

    def _pick(self) -> None:
        verdict = next(key for key, button in self.filters.items() if button.isChecked())
        outcomes = self._result.evaluation.outcomes
        counts = {outcome.id: sum(mark.verdict == verdict for mark in error_marks(outcome)) for outcome in outcomes}
        matching = [outcome for outcome in outcomes if counts[outcome.id] or not verdict]
        self.marks_style = MarkStyle(verdict=verdict)
        heading = _MEANINGS[verdict] if verdict else "Worst first"
        self.picked.emit(heading, sorted(matching, key=lambda outcome: (-counts[outcome.id], -outcome.loss)))


class CharactersView(EvaluationView):
    place = "below"
    empty_text = "The model read every line correctly"

    def __init__(self) -> None:
        super().__init__()
        self.table = TableWidget("Confused characters")
        self.table.itemSelectionChanged.connect(self._pick)
        self.setLayout(column(self.table))

    @staticmethod
    def title(result: RunEvaluation) -> str | None:
        return "Characters" if result.kind == AnswerKind.TEXT and result.errors else None

    def present(self, result: RunEvaluation) -> None:
        lines: dict[str, list[Outcome]] = defaultdict(list)
        for outcome in result.errors:
            truth, answer = str(outcome.truth), str(outcome.answer)
            for first, second in differences(truth, answer, result.match_case):
                true, read = "" if first is None else truth[first], "" if second is None else answer[second]
                lines[_confusion(true, read)].append(outcome)
        self._lines = sorted(lines.items(), key=lambda item: -len(item[1]))[:_MAX_PAIRS]
        self.table.clearSelection()
        self.table.fill(["Mistake, commonest first", "Times"], [[w, f"{len(o):,}"] for w, o in self._lines], [1])
        self.setMaximumHeight(self.table.whole_height())
        self.table.selectRow(0)

    def _pick(self) -> None:
        for words, outcomes in (self._lines[number] for number in self.table.selected_rows()):
            self.picked.emit(words, list({outcome.id: outcome for outcome in outcomes}.values()))


def _confusion(true: str, read: str) -> str:
    return f"“{true}” read as “{read}”" if true and read else f"“{true}” left out" if true else f"“{read}” added"
