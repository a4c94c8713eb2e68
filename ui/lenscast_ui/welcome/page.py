"""What the window shows while no project is open."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QWidget

from lenscast_ui.jobs import in_thread
from lenscast_ui.preferences import forget_project, preferences
from lenscast_ui.welcome.project_state import COVER
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.drop import DropZone
from lenscast_ui.widgets.layout import STRETCH, boxed, clear, column, row
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.text import IconLabel, Text
from lenscast_ui.widgets.tile import Tile

_MAX_RECENT = 5
_STEPS = (
    ("data", "Look at your data", "Duplicates and leaks show before training."),
    ("train", "Train on this computer", "In minutes, and no image leaves your desk."),
    ("export", "Export with proof", "Each file is scored in its own runtime."),
)


class WelcomePage(QWidget):
    opened = Signal(list)  # paths: a project, or data for one
    rendered = Signal(Path)  # a folder to import

    def __init__(self) -> None:
        super().__init__()
        self.folder_button = Button("Choose a folder", "folder", "primary")
        self.file_button = Button("Choose a file", "file")
        self.options_button = Button("Import as…", "sliders", "quiet", tip="Choose the task or the format yourself")
        self.zone = DropZone(
            "Drop a folder, an archive or a video here",
            "With labels or without. Class folders, COCO, YOLO, VOC, masks, lists and tables all open. "
            "Your files are never changed.",
            self.folder_button,
            self.file_button,
        )
        self.zone.dropped.connect(self.opened)
        self.zone.setMinimumHeight(330)
        self.progress = ProgressStrip()
        self.progress.setContentsMargins(24, 0, 24, 20)
        self.zone.body.addWidget(self.progress)
        self.banner = Banner()
        self.example_button = Tile("Try an example", "300 synthetic images of parts", "spark")
        self.render_button = Tile("Render text", "Labelled lines or scenes, made from fonts", "text")
        self.render_button.clicked.connect(self._render)
        self.project_button = Tile("Open a project", "One that Lenscast has made before", "folder")
        self.recent: dict[Path, Tile] = {}
        self._recent = column(gap=0)
        heading = row(Text("Recent projects", "caption"), margin=(11, 10, 0, 4))
        side = Card(
            self.example_button,
            self.render_button,
            self.project_button,
            heading,
            self._recent,
            STRETCH,
            gap=0,
            margin=8,
        )
        side.setFixedWidth(320)
        name = column(Text("Lenscast", "display"), Text("From a folder of images to a proven model", "muted"), gap=0)
        header = row(IconLabel("logo", size=52), name, STRETCH, gap=16)
        header.addWidget(self.options_button, alignment=Qt.AlignmentFlag.AlignBottom)
        steps = row(*((_step_summary(*step), 1) for step in _STEPS), gap=24, margin=(4, 8, 4, 0))
        content = boxed(column(header, 4, self.banner, row((self.zone, 1), side, gap=16), steps, gap=16))
        content.setMaximumWidth(980)
        self.setLayout(column(STRETCH, row(STRETCH, (content, 100), STRETCH), STRETCH, margin=24))
        self.list_recent()

    def list_recent(self) -> None:
        clear(self._recent)
        self.recent = {}
        for folder in preferences().recent[:_MAX_RECENT]:
            place = (
                Path("~", folder.parent.relative_to(Path.home())) if Path.home() in folder.parents else folder.parent
            )
            tile = self.recent[folder] = Tile(folder.name.removesuffix(".lenscast"), str(place), "data", height=42)
            tile.set_picture(QImage())
            in_thread(tile, QImage, str(folder / COVER)).then(tile.set_picture)  # its drive may be slow
            tile.clicked.connect(partial(self._open_recent, folder))
            self._recent.addWidget(tile)
        if not self.recent:
            self._recent.addLayout(row(Text("None yet", "muted"), margin=(11, 4, 0, 0)))

    def _render(self) -> None:
        def load() -> None:
            import lenscast_ui.render.dialog  # noqa: F401  (it loads the engine, which is slow)

        def ask(_: None) -> None:
            from lenscast_ui.render.dialog import ask_and_render

            self.render_button.setEnabled(True)
            if rendered := ask_and_render(self, None):
                self.rendered.emit(rendered)

        self.render_button.setEnabled(False)
        in_thread(self, load).then(ask, self.banner.fail)

    def _open_recent(self, folder: Path, checked: bool = False) -> None:
        if folder.is_dir():
            self.opened.emit([folder])
        else:
            message = f"{folder} is no longer there. If it has moved, drop it here; if it is on a drive, connect that."
            self.banner.say(message, "warning", {"Remove from the list": partial(self._forget, folder)})

    def _forget(self, folder: Path) -> None:
        forget_project(folder)
        self.banner.hide()
        self.list_recent()


def _step_summary(icon: str, heading: str, text: str) -> QWidget:
    texts = column(Text(heading, "strong"), Text(text, "caption", wrap=True), STRETCH, gap=3)
    return boxed(row(column(IconLabel(icon, "accent_text", 20), STRETCH), (texts, 1), gap=10))
