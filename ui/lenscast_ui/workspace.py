"""What the pages of one open project share."""

from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

if TYPE_CHECKING:  # the welcome page does without the engine
    from lenscast.config import Settings
    from lenscast.project import Project


class Workspace(QObject):
    """Lives as long as its project is open; another project gets a new workspace and new pages."""

    data_changed = Signal()  # samples, labels, splits or classes; also about twice a second during an import
    settings_changed = Signal()
    runs_changed = Signal()
    exports_changed = Signal()
    pipelines_changed = Signal()
    importing_changed = Signal(bool)
    training_changed = Signal(bool)
    state_changed = Signal(str, str)  # a page's key, and its line in the rail
    navigated = Signal(str, object)  # a page's key, and the arguments for its `reveal`
    source_requested = Signal()  # asks the window to let the user choose more data to import
    import_requested = Signal(object, object)  # sources to import again (none: all), and choices such as `masks`
    closed = Signal()  # the project is being closed, and its pages are about to be deleted

    def __init__(self, project: "Project", parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.project = project
        self.importing = False
        self.training = False

    def announce_data(self) -> None:
        """Call after changing the index or the classes."""
        self.project.reload()
        self.data_changed.emit()

    def configure(self, settings: "Settings") -> None:
        """Check and save settings; a bad one raises `LenscastError`."""
        self.project.configure(settings)
        self.settings_changed.emit()

    def set_importing(self, importing: bool) -> None:
        self.importing = importing
        self.importing_changed.emit(importing)

    def set_training(self, training: bool) -> None:
        self.training = training
        self.training_changed.emit(training)

    def go(self, page: str, **request: Any) -> None:
        """Show 'data', 'augment', 'train', 'evaluate', 'export' or 'serve', and pass any request to its `reveal`."""
        self.navigated.emit(page, request)
