"""The wizard's second page: what has been done, and what is being done."""

from lenscast_ui.jobs import Job
from lenscast_ui.widgets import Card, Glyph, Line, ProgressStrip, Text, clear, column, row

_STAGES_SHOWN = 10


class Working(Card):
    def __init__(self) -> None:
        self.progress, self._about, self._lines = ProgressStrip(), Text("", "muted", wrap=True), column()
        super().__init__(self._about, 4, self._lines, self.progress, title="Exporting", margin=20)
        self._stages: list[str] = []

    def follow(self, job: Job, title: str, about: str, stage: str) -> None:
        clear(self._lines)
        self.heading.setText(title)
        self._about.setText(about)
        self._stages = [stage]
        self.progress.follow(job, stage).progressed.connect(self._advance)

    def _advance(self, stage: str) -> None:
        if stage != self._stages[-1]:
            clear(self._lines)
            for done in self._stages[-_STAGES_SHOWN:]:
                self._lines.addLayout(row(Glyph("check", "success", 16), (Line(done, "muted"), 1)))
            self._stages.append(stage)
