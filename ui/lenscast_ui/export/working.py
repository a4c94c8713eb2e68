"""The wizard's third page: what an export has done, and what it is doing."""

from lenscast_ui.jobs import Job
from lenscast_ui.widgets import Card, Glyph, Line, ProgressStrip, Text, clear, column, row

_ABOUT = "The file is written, loaded again in its own runtime, and given your validation data from the files."


class Working(Card):
    def __init__(self) -> None:
        self.progress, self._done = ProgressStrip(), column()
        super().__init__(Text(_ABOUT, "muted", wrap=True), 4, self._done, self.progress, title="Exporting", margin=20)
        self._stage = ""

    def follow(self, job: Job) -> None:
        clear(self._done)
        self._stage = "Loading the run"
        self.progress.follow(job, self._stage).progressed.connect(self._advance)

    def _advance(self, stage: str) -> None:
        if stage != self._stage:
            self._done.addLayout(row(Glyph("check", "success", 16), (Line(self._stage, "muted"), 1)))
            self._stage = stage
