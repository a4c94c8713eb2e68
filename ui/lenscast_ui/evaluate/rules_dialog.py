"""The dialog for a verdict's rules: the least area of a defect, each class's own limits, and the band for review."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QFocusEvent
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QGridLayout, QWidget

from lenscast.runtime.decoders.verdict import VerdictRules
from lenscast.runtime.metrics.inspection import InspectionCurve
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import STRETCH, Item, boxed, column, row, scrolling
from lenscast_ui.widgets.panels import Divider
from lenscast_ui.widgets.text import ElidedLabel, Text

_FIELD_WIDTH, _ROW, _MAX_ROWS = 130, 38, 5


class LimitField(QDoubleSpinBox):
    """A score, or with `area` a number of pixels. `unset` is shown in place of zero."""

    def __init__(self, name: str, value: float, unset: str = "", area: bool = False) -> None:
        super().__init__()
        self.setDecimals(0 if area else 4)
        self.setMaximum(1e9 if area else 1)
        self.setSingleStep(10 if area else 0.01)
        self.setSuffix(" px" if area else "")
        self.setAccessibleName(name)
        self.setSpecialValueText(unset)
        self.setFixedWidth(_FIELD_WIDTH)
        self.setValue(value)

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        QTimer.singleShot(0, self, self.selectAll)  # after the click; a digit cannot be typed into the words


class RulesDialog(Dialog):
    """`curve_for` gives the verdicts under some rules, so that their effect shows as they are typed."""

    APPLY = "Apply"

    def __init__(
        self,
        parent: QWidget,
        rules: VerdictRules,
        threshold: float,
        defects: list[str],
        has_areas: bool,
        curve_for: Callable[[VerdictRules], InspectionCurve],
    ) -> None:
        self._before, self._threshold, self._curve_for = rules, threshold, curve_for
        self.min_area = LimitField("Least area", rules.min_area, "Any size", area=True)
        self.review = QCheckBox("Send to a person for review, from a score of")
        self.review.setChecked(rules.review_from is not None)
        start = round(0.8 * threshold, 2) if rules.review_from is None else rules.review_from
        self.review_from = LimitField("Review from", start)
        listed = defects if len(defects) > 1 or rules.class_thresholds or rules.class_min_areas else []
        self.thresholds = {
            name: LimitField(f"Threshold of {name}", rules.class_thresholds.get(name, 0), "The same") for name in listed
        }
        self.areas = {
            name: LimitField(f"Least area of {name}", rules.class_min_areas.get(name, 0), "The same", area=True)
            for name in listed * has_areas
        }
        self.effect, self.problem = Text("", wrap=True), Text("", "error", wrap=True)
        self.effect.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.effect.setMinimumHeight(4 * self.effect.fontMetrics().lineSpacing())
        items: list[Item] = [row(self.review, STRETCH, self.review_from)]
        if has_areas:
            items.insert(0, row(Text("Ignore defects smaller than"), STRETCH, self.min_area))
        if listed:
            items += [4, self._class_table()]
        text = "A picture that goes to review does not pass. Once they are kept, the rules travel with every export."
        super().__init__(
            parent, "Rules of the verdict", text, *items, Divider(), self.effect, self.problem, answers=(self.APPLY,)
        )
        self.setMinimumWidth(540)
        for field in (self.min_area, self.review_from, *self.thresholds.values(), *self.areas.values()):
            field.valueChanged.connect(self._show_effect)
        self.review.toggled.connect(self._show_effect)
        self._show_effect()

    def rules(self) -> VerdictRules:
        def given(fields: dict[str, LimitField]) -> dict[str, float]:
            return {name: field.value() for name, field in fields.items() if field.value()}

        exempt = {name: area for name, area in self._before.class_min_areas.items() if not area}  # set by a command
        return replace(
            self._before,
            min_area=self.min_area.value(),
            review_from=self.review_from.value() if self.review.isChecked() else None,
            class_thresholds=given(self.thresholds),
            class_min_areas=exempt | given(self.areas),
        )

    def _class_table(self) -> QWidget:
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setColumnStretch(0, 1)
        grid.addWidget(Text("A class's own limits", "strong"), 0, 0)
        for place, (heading, fields) in enumerate({"Threshold": self.thresholds, "Least area": self.areas}.items(), 1):
            for line, part in enumerate([Text(heading, "caption"), *fields.values()] if fields else []):
                grid.addWidget(part, line, place)
        for line, name in enumerate(self.thresholds, 1):
            grid.addWidget(ElidedLabel(name), line, 0)
        if len(self.thresholds) <= _MAX_ROWS:
            return boxed(grid)
        area = scrolling(column(grid, margin=(0, 0, 8, 0)))
        area.setFixedHeight(_MAX_ROWS * _ROW + _ROW // 5)
        return area

    def _show_effect(self) -> None:
        rules = self.rules()
        highest = max([self._threshold, *rules.class_thresholds.values()])
        empty_band = rules.review_from is not None and rules.review_from >= highest
        self.review_from.setEnabled(self.review.isChecked())
        self.problem.setText(f"Review must start below {highest:g}, where pictures begin to fail.")
        self.problem.setVisible(empty_band)
        self.buttons[self.APPLY].setEnabled(not empty_band)
        self.effect.setText(self._curve_for(rules).at(self._threshold).text)
