"""The Health tab: findings with their images and their fixes, beside the charts."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from lenscast.datasets import edits, health
from lenscast.datasets.health.findings import HealthFinding
from lenscast.datasets.queries import Ids
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project
from lenscast_ui.dataset.browse.cells import paint_thumbnail
from lenscast_ui.dataset.browse.thumbnails import ThumbnailCache
from lenscast_ui.dataset.edit_queue import LARGE_PROJECT, EditQueue
from lenscast_ui.dataset.health.charts import BalanceChart, HistogramChart
from lenscast_ui.dataset.label_editing import is_tabular, label_editing
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, LatestJob, job_progress
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, clear, column, row, scrolling
from lenscast_ui.widgets.panels import Card, EmptyState
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.text import ElidedLabel, IconLabel, Text

_SIDE = 52  # of a finding's thumbnails
_IMAGES = "Checked: damaged files, duplicates, conflicting labels, leaks between splits, class balance and sizes."
# The findings that are mended by deciding on proposals, with the filter that shows those, if there is one.
_REVIEWS = {"mislabelled": "mislabelled", "missed objects": "missed", "partly reviewed": ""}
_CHECKS = {
    LabelKind.CLASS: "A model can look for images that probably have the wrong class.",
    **{kind: "A model can look for objects that were probably missed." for kind in LabelKind if kind.has_objects},
}
_ROWS = "Checked: unusable rows, duplicates, leaks between splits, blank cells and a capped target."


class HealthView(QWidget):
    checked = Signal(int)  # the number of findings
    samples_requested = Signal(object, str, object)  # ids, a title, and the actions to offer with them
    class_requested = Signal(str)
    skipped_requested = Signal()
    import_requested = Signal()
    review_requested = Signal(str)  # the filter that shows a finding's proposals
    check_requested = Signal()

    def __init__(self, editor: EditQueue, failed: Callable[[Failure], object]) -> None:
        super().__init__()
        self._editor, self.project = editor, editor.project
        self._reports = LatestJob(self, failed)
        self.report: health.Report | None = None
        self._shown: health.Report | None = None
        self.cards: dict[str, FindingCard] = {}
        self.charts: dict[str, BalanceChart | HistogramChart] = {}
        self._findings, self._charts = column(gap=10), column(gap=10)
        self.progress = ProgressStrip(cancellable=False)
        self._waiting = EmptyState("search", "Checking the data", "The findings appear once the import has ended.")
        self._findings.addWidget(Card(self._waiting))
        self._chart_part = scrolling(self._charts)
        self.check_button = Button("Check the labels", "spark", on_click=self.check_requested.emit)
        offer = "" if self.project.spec.good_only else _CHECKS.get(self.project.spec.label, "")
        check = Card(row((Text(offer, "muted", wrap=True), 1), self.check_button, gap=12), margin=(14, 10, 10, 10))
        parts = row((column((scrolling(self._findings), 1), check, gap=10), 3), (self._chart_part, 2), gap=12)
        self.setLayout(column(self.progress, (parts, 1), gap=12))
        self._chart_part.hide()
        check.setVisible(bool(offer))
        editor.busy_changed.connect(self._cancel_for_edit)

    def examine(self) -> None:
        self._reports.run(self._start, self._set_report)

    def busy(self) -> bool:
        return self._reports.busy

    def showEvent(self, event: QShowEvent) -> None:
        self._show()

    def _cancel_for_edit(self, editing: bool) -> None:
        if editing:  # an edit outdates a report in the making, and must not wait for it
            self._reports.cancel()

    def _start(self) -> Job:
        job = self._editor.start(health.examine, progress=job_progress)
        if self.report is None:
            self._waiting.say("Checking the data")
        return self.progress.follow(job, "Checking the data") if self._editor.size() > LARGE_PROJECT else job

    def _set_report(self, report: health.Report) -> None:
        self.report = report
        if self.isVisible():
            self._show()
        self.checked.emit(len(report.findings))

    def _show(self) -> None:
        report = self.report
        if report is None or report is self._shown:
            return
        self._shown = report
        clear(self._findings)
        clear(self._charts)
        self.cards = {name: self._card(name, finding) for name, finding in report.findings.items()}
        for card in self.cards.values():
            self._findings.addWidget(card)
        checked = _ROWS if is_tabular(self.project) else _IMAGES
        if self.cards:
            self._findings.addWidget(Text(checked, "caption", wrap=True))
            self._findings.addStretch(1)
        else:
            self._findings.addWidget(Card(EmptyState("success", "No problems were found", checked)))
        self.charts = {}
        has_classes = label_editing(self.project).classes
        if has_classes and (balance := BalanceChart(report.counts, list(report.counts.classes))).names:
            balance.activated.connect(lambda position: self.class_requested.emit(balance.names[position]))
            self._add_chart("Class balance", f"{balance.unit} in train, validation, test", balance)
        for histogram in report.histograms:
            if histogram.note:
                self._charts.addWidget(Card(Text(histogram.note, "muted"), title=histogram.title, margin=14))
                continue
            chart = HistogramChart(histogram)
            chart.activated.connect(partial(self._open_bar, chart))
            self._add_chart(histogram.title, histogram.unit, chart)
        self._chart_part.setVisible(bool(self._charts.count()))
        self._charts.addStretch(1)

    def _card(self, name: str, finding: HealthFinding) -> "FindingCard":
        fixes = {finding.remedy.title: partial(self._editor.apply, health.fix, name)} if finding.remedy else {}
        if name == "suspects":
            fixes["They are good"] = partial(self._editor.apply, edits.move_to_split, finding.ids, "train")
        actions: dict[str, Callable[[], object]] = {}
        if name in _REVIEWS:
            state = _REVIEWS[name]
            show = partial(self.samples_requested.emit, finding.ids, finding.title, {})
            actions["Review"] = partial(self.review_requested.emit, state) if state else show
            return FindingCard(self.project, finding, actions)
        if len(finding.ids):
            actions["Show"] = partial(self.samples_requested.emit, finding.ids, finding.title, fixes)
        elif name == "damaged":
            actions = {"Show": self.skipped_requested.emit, "Import again": self.import_requested.emit}
        if not fixes and len(finding.ids):  # only more data helps
            actions["Add data"] = self._editor.workspace.source_requested.emit
        return FindingCard(self.project, finding, actions | fixes)

    def _add_chart(self, title: str, unit: str, chart: BalanceChart | HistogramChart) -> None:
        self.charts[title] = chart
        card = Card(chart, title=title, margin=14)
        card.header.addWidget(ElidedLabel(unit, "caption"))
        self._charts.addWidget(card)

    def _open_bar(self, chart: HistogramChart, position: int) -> None:
        if len(ids := chart.histogram.bars[position].ids):
            self.samples_requested.emit(ids, chart.describe(position), {})


class FindingCard(Card):
    def __init__(self, project: Project, finding: HealthFinding, actions: dict[str, Callable[[], object]]) -> None:
        super().__init__(margin=14)
        self.buttons = {text: Button(text, on_click=action) for text, action in actions.items()}
        strip = (_ThumbnailStrip(project, finding.ids), 1) if len(finding.ids) and not is_tabular(project) else STRETCH
        bottom = row(strip)
        for button in self.buttons.values():
            bottom.addWidget(button, 0, Qt.AlignmentFlag.AlignBottom)
        texts = column(
            Text(finding.title, "strong", wrap=True), Text(finding.advice, "muted", wrap=True), 6, bottom, gap=4
        )
        glyph = IconLabel(finding.severity, "accent_text" if finding.severity == "info" else finding.severity)
        self.body.addLayout(row(column(glyph, STRETCH), (texts, 1), gap=10))


class _ThumbnailStrip(QWidget):
    """The first few images of a finding."""

    def __init__(self, project: Project, ids: Ids) -> None:
        super().__init__()
        self._records = project.index.get(ids[:8])
        self._pictures = ThumbnailCache(self, project)
        self._pictures.labels_shown = label_editing(project).paints_mask  # boxes would cover so small a picture
        self._pictures.arrived.connect(self.update)
        self.setFixedHeight(_SIDE)

    def paintEvent(self, event: QPaintEvent) -> None:
        records = self._records[: self.width() // (_SIDE + 4)]
        images = self._pictures.get(records, QSize(_SIDE, _SIDE), self.devicePixelRatioF())
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            for place, record in enumerate(records):
                paint_thumbnail(painter, QRectF(place * (_SIDE + 4), 0, _SIDE, _SIDE), images.get(record.id))
