"""The dialog that renders labelled text, with a live preview."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QApplication, QDialog, QWidget

from lenscast.core import home, storage
from lenscast.datasets.synthetic.renderer import DEFAULT_SIZES, Renderer, RenderOptions
from lenscast.datasets.synthetic.sets import render
from lenscast.labels.sample import Sample
from lenscast.project import Project
from lenscast_ui.failure import Failure
from lenscast_ui.formatting import command_line
from lenscast_ui.jobs import Job, in_thread, job_progress
from lenscast_ui.preferences import remember
from lenscast_ui.render.form import RenderForm
from lenscast_ui.render.preview import RenderPreview
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, boxed, column, focus_next, row
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.text import Text

_SHOWN = {"lines": 40, "scenes": 4}
_NEW = (
    "Lenscast draws labelled text from fonts, and makes a project of it. To read whole photographs, make one of lines "
    "and one of scenes, train both, and join them on the Serve page."
)
_ADDED = (
    "Beside photographs, rendered samples are only trained on, so the scores still tell how the real ones are read."
)


def ask_and_render(parent: QWidget, project: Project | None) -> Path | None:
    """The folder that was rendered, ready to import, or None if the user cancels."""
    dialog = RenderDialog(parent, project)
    dialog.exec()
    dialog.deleteLater()
    return dialog.folder


class RenderDialog(QDialog):
    def __init__(self, parent: QWidget, project: Project | None) -> None:
        super().__init__(parent.window())
        self.setWindowTitle("Lenscast")
        self.folder: Path | None = None
        self._parent_folder = project.folder / "rendered" if project else home.projects_folder()
        self._seed = (
            1000 * len(list(self._parent_folder.glob("*"))) if project else 0
        )  # a further batch repeats nothing
        self._previewing = False
        self._job: Job | None = None
        self.choices, self.preview, self.banner, self.progress = (
            RenderForm(project),
            RenderPreview(),
            Banner(False),
            ProgressStrip(),
        )
        self.choices.setFixedWidth(390)
        self.shuffle_button = Button("Other samples", "refresh", "quiet", self._shuffle)
        self.copy_button = Button("", "terminal", "quiet", self._copy, tip="Copy the command line that does the same")
        self.render_button = Button("Render and add" if project else "Render", kind="primary", on_click=self._render)
        self.render_button.setDefault(True)
        cancel = Button("Cancel", kind="quiet", on_click=self.reject)
        self._buttons = boxed(row(self.copy_button, self.shuffle_button, STRETCH, cancel, self.render_button))
        self.progress.setMinimumHeight(self._buttons.sizeHint().height())
        heading, why = Text("Render text", "heading"), Text(_ADDED if project else _NEW, "muted", wrap=True)
        body = row(self.choices, (column((self.preview, 1), self.banner), 1), gap=22)
        self.setLayout(column(heading, why, 4, (body, 1), 4, self._buttons, self.progress, gap=10, margin=22))
        self.resize(1040, 620)
        self.choices.changed.connect(self._preview)
        (self.choices.pattern if self.choices.source.value() == "pattern" else self.choices.count).setFocus()
        self._preview()

    def reject(self) -> None:
        if self._job:
            self._job.cancel()
        super().reject()

    def focusNextPrevChild(self, next: bool) -> bool:
        return focus_next(self, next)

    def _shuffle(self) -> None:
        self._seed += 1
        self._preview()

    def _preview(self) -> None:
        """Render one preview at a time. If the settings change meanwhile, another one follows."""
        recipe = self.choices.recipe(self._seed)
        self.render_button.setEnabled(False)
        self.copy_button.setEnabled(bool(recipe and not recipe.imitate))
        if recipe is None:
            self._show_problem("Choose a file of words, or drop one on its field.", "info")
        elif not self._previewing:
            self._previewing = True
            ended = partial(self._previewed, recipe)
            in_thread(self, _samples, recipe).then(ended, ended)

    def _previewed(self, recipe: RenderOptions, result: tuple[list[Sample], list[str]] | Failure) -> None:
        self._previewing = False
        if recipe != self.choices.recipe(self._seed):
            self._preview()
        elif isinstance(result, Failure):
            self._show_problem(result.message, "error", result.details)
        else:
            samples, warnings = result
            self.preview.display(samples)
            self.render_button.setEnabled(True)
            self.banner.say(" ".join(warnings), "warning")
            self.banner.setVisible(bool(warnings))

    def _show_problem(self, message: str, tone: str, details: str = "") -> None:
        self.preview.setEnabled(False)
        self.banner.say(message, tone, details=details)

    def _out(self, recipe: RenderOptions) -> Path:
        return storage.unused_path(self._parent_folder / f"Rendered {recipe.kind}")

    def _copy(self) -> None:
        if recipe := self.choices.recipe(self._seed):
            arguments = _arguments(recipe, self._out(recipe), self.choices.count.value())
            QApplication.clipboard().setText(command_line(arguments))
            self.banner.say("The command is copied.", "success")

    def _render(self) -> None:
        if recipe := self.choices.recipe(self._seed):
            self._job = in_thread(
                self, render, recipe, self._out(recipe), self.choices.count.value(), progress=job_progress
            )
            self.progress.follow(self._job).then(lambda result: self._rendered(Path(result.folder)), self.banner.fail)
            self._job.ended.connect(self._ended)
            self._buttons.hide()
            self.choices.setEnabled(False)

    def _rendered(self, folder: Path) -> None:
        self.folder = folder
        remember(pattern=self.choices.pattern.text())
        self.accept()

    def _ended(self) -> None:
        self._job = None
        self._buttons.show()
        self.choices.setEnabled(True)


def _samples(recipe: RenderOptions) -> tuple[list[Sample], list[str]]:
    """Render the first samples of the set, and return them with the renderer's warnings."""
    renderer = Renderer(recipe)
    return [renderer(number) for number in range(_SHOWN[recipe.kind])], renderer.warnings


def _arguments(recipe: RenderOptions, out: Path, count: int) -> list[str]:
    options = [
        ("count", count),
        ("pattern", recipe.pattern),
        ("words", recipe.words),
        *(("fonts", font) for font in recipe.fonts),
        ("backgrounds", recipe.backgrounds),
        ("size", recipe.size != DEFAULT_SIZES[recipe.kind] and "{}x{}".format(*recipe.size)),
        ("seed", recipe.seed),
    ]
    return ["lenscast", "render", recipe.kind, str(out), *(f"--{name}={value}" for name, value in options if value)]
