"""Serve: build a pipeline from bundles, try it, and run it behind one address."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QEvent
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QTabWidget, QWidget

from lenscast.core import storage
from lenscast.labels.task_spec import InputKind
from lenscast.serve.definition import Definition
from lenscast.serve.deploy import write_deployment
from lenscast.serve.export import export_pipeline
from lenscast.serve.limits import PORT, Limits
from lenscast_ui.jobs import in_thread
from lenscast_ui.page import Page
from lenscast_ui.serve.builder import PipelineBuilder
from lenscast_ui.serve.document import PipelineDocument
from lenscast_ui.serve.inspector import OpInspector
from lenscast_ui.serve.inventory import ServeInventory, load_inventory
from lenscast_ui.serve.monitor import ServerMonitor
from lenscast_ui.serve.pipeline_files import PipelineFiles
from lenscast_ui.serve.preview import PreviewPanel
from lenscast_ui.serve.selector import PipelineSelector
from lenscast_ui.serve.server import ServerProcess
from lenscast_ui.serve.worker_jobs import Example
from lenscast_ui.trust_dialog import may_run_files
from lenscast_ui.welcome.dialogs import choose_folder
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button, SegmentedControl
from lenscast_ui.widgets.dialogs import ask, show_in_folder
from lenscast_ui.widgets.layout import boxed, column, row
from lenscast_ui.widgets.panels import Card, EmptyState
from lenscast_ui.workspace import Workspace

if TYPE_CHECKING:
    from lenscast_ui.line.live import LiveView

_PRIMARY = {
    "stopped": ("Start the server", "play"),
    "starting": ("Stop the server", "stop"),
    "running": ("Stop the server", "stop"),
    "stopping": ("Stopping", "stop"),
}


class ServePage(Page):
    key, title = "serve", "Serve"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.step = "loading"
        self.document, self.server = PipelineDocument(self), ServerProcess(self)
        self.files = PipelineFiles(self.project, self.document)
        self._served = Definition()
        self._restarting = False
        self._live: LiveView | None = None  # built on first use
        self._wanted: Path | None = None  # a bundle that the Export page has sent, until it shows
        self._build()
        self.primary.clicked.connect(self._start_or_stop)
        self.document.changed.connect(self._show)
        self.files.changed.connect(self._show)
        self.files.changed.connect(workspace.pipelines_changed)
        self.files.failed.connect(self.banner.fail)
        self.preview.ended.connect(lambda: self.builder.show_trace(self.preview.result))
        self.server.changed.connect(self._follow_server)
        self.server.failed.connect(self.banner.fail)
        workspace.exports_changed.connect(self._load_inventory)
        workspace.closed.connect(self.server.close)
        QShortcut(QKeySequence.StandardKey.Undo, self, self.document.undo)
        QShortcut(QKeySequence.StandardKey.Redo, self, self.document.redo)
        self._show()

    def _build(self) -> None:
        self.selector, self.builder = (
            PipelineSelector(self.files, self.reporting),
            PipelineBuilder(self.document, self.reporting),
        )
        self.inspector = OpInspector(self.document, self.builder.fill_model_menu)
        self.preview, self.monitor = (
            PreviewPanel(self.document),
            ServerMonitor(self.server, self._example, self.banner.fail),
        )
        self.tabs = QTabWidget()
        for part, title in ((self.preview, "Try it"), (self.monitor, "Server")):
            self.tabs.addTab(boxed(column(part, margin=(0, 10, 0, 0))), title)
        self.outdated = Banner(closable=False)
        self.export = Button("Export", "export", on_click=self._export, tip="As one folder, for another machine")
        self.mode = SegmentedControl({"pipeline": "Pipeline", "live": "Live"})
        self.mode.chosen.connect(self._show)
        self.deploy = Button("Deploy…", on_click=self._deploy, tip="Compare a model with the one on the line")
        self.tools.addWidget(self.mode)
        self.tools.addWidget(self.selector)
        self.tools.addWidget(self.deploy)
        self.tools.addWidget(self.export)
        advice = "Export a model, and it will be offered here. A pipeline can also use the bundles of other projects."
        self.go_export = Button("Go to Export", on_click=partial(self.workspace.go, "export"))
        self.new = Button("New pipeline", "plus", "quiet", self.selector.create_pipeline)
        self.error_view = EmptyState("error", "This pipeline cannot be opened")
        work = column((self.builder, 4), (self.tabs, 6), gap=4)
        self._pages = {
            "loading": QWidget(),
            "empty": Card(EmptyState("serve", "Nothing to serve yet", advice, self.go_export, self.new)),
            "unreadable": Card(self.error_view),
            "pipeline": boxed(row((work, 1), self.inspector, gap=12)),
        }
        self._stack = QStackedWidget()
        for page in self._pages.values():
            self._stack.addWidget(page)
        self.body.addWidget(self.outdated)
        self.body.addWidget(self._stack, 1)

    @property
    def live(self) -> "LiveView":
        if not self._live:
            from lenscast_ui.line.live import LiveView

            self._live = LiveView(self.workspace, self.banner)
            self._live.changed.connect(self._follow_server)
            self._stack.addWidget(self._live)
        return self._live

    @property
    def _is_live(self) -> bool:
        return self.step == "pipeline" and self.mode.value() == "live"

    @property
    def _is_watching(self) -> bool:
        return bool(self._live and self._live.running)

    def reveal(self, **request: Any) -> None:
        """`bundle` is served alone, in place of the newest export. The project's pipelines stay as they are."""
        self._wanted = request["bundle"]
        self._load_inventory()

    def command(self) -> list[str]:
        self.files.save()
        if self._is_live:
            return ["watch", str(self.files.path or self.files.bundle), *self.live.arguments()]
        source = [str(self.files.path)] if self.files.path else ["--model", str(self.files.bundle)]
        return ["serve", *source, "--port", str(self.monitor.port.value())]

    def may_close(self) -> bool:
        if not self.files.save() and not ask(self, "Close without saving?", self.banner.message.text(), "Close"):
            return False
        text = "It runs only while this project is open. To keep one running, use the command line."
        if self._is_watching and not ask(self, "Stop watching?", text, "Stop watching"):
            return False
        return self.server.state != "running" or bool(ask(self, "Stop the server?", text, "Stop the server"))

    def showEvent(self, event: QShowEvent) -> None:
        self._load_inventory()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.WindowActivate and self.isVisible():  # the user may come from an editor
            self._load_inventory()
        return super().event(event)

    def _load_inventory(self) -> None:
        in_thread(self, load_inventory, self.project.folder).then(self._show_inventory, self.banner.fail)

    def _show_inventory(self, inventory: ServeInventory) -> None:
        self.builder.inventory, self.files.newest = inventory, next(iter(inventory.bundles), None)
        self.preview.offer(inventory.example)
        if self._wanted:
            self.step, wanted, self._wanted = "empty", self._wanted, None
            self.files.open_bundle(wanted)
        elif self.step == "loading":
            self.step = "empty"
            self.files.open_last()
        else:
            self.files.reload()

    def _example(self) -> Example:
        return self.preview.example or self.builder.inventory.example or Path("picture.jpg")

    def _start_or_stop(self) -> None:
        self.banner.hide()
        if self._is_live:
            self._start_or_stop_watching()
        else:
            self._start_or_stop_server()

    def _start_or_stop_watching(self) -> None:
        if self.live.running:
            self.live.stop()
            return
        with self.reporting():
            if may_run_files(self, (definition := self.document.definition).code_files()):
                self.live.start(self.files.file_to_run(), definition.model_dump_json())

    def _start_or_stop_server(self) -> None:
        if self.server.state != "stopped":
            self.server.stop()
            return
        with self.reporting():
            if may_run_files(self, self.document.definition.code_files()):
                self._served = self.document.definition
                self.server.start(self.files.file_to_run(), self.monitor.port.value())
                self.tabs.setCurrentIndex(1)

    def _restart(self) -> None:
        self._restarting = True
        self.server.stop()

    def _follow_server(self) -> None:
        address = f"At {self.server.url.removeprefix('http://')}" if self.server.state == "running" else ""
        self.set_state("Watching" if self._is_watching else address)
        self._show()
        if self._restarting and self.server.state == "stopped":
            self._restarting = False
            self._start_or_stop_server()

    def _deploy(self) -> None:
        from lenscast_ui.line.deploy_dialog import DeployDialog

        with self.reporting():
            DeployDialog(self, self.project, self.builder.inventory.bundles).ask()

    def _export(self) -> None:
        for parent in choose_folder(self, "Choose where the pipeline's folder goes"):
            folder = storage.unused_path(parent / (self.files.path.stem if self.files.path else self.project.name))
            self.banner.say("Exporting")
            definition, port = self.document.definition, self.monitor.port.value() or PORT
            fill = partial(write_deployment, definition=definition, port=port, limits=Limits())
            in_thread(self, export_pipeline, definition, folder, fill).then(self._show_export, self.banner.fail)

    def _show_export(self, folder: Path) -> None:
        message = f"{folder} holds the pipeline, its models, and files for systemd, nginx and Kubernetes."
        self.banner.say(message, "success", {"Show the files": partial(show_in_folder, folder)})

    def _show(self) -> None:
        document, state = self.document, self.server.state
        if self.step != "loading":
            something = (
                document.definition.steps
                or document.undo_stack
                or self.files.path
                or state != "stopped"
                or self._is_watching
            )
            self.step = "unreadable" if self.files.unreadable else "pipeline" if something else "empty"
        self._stack.setCurrentWidget(self.live if self._is_live else self._pages[self.step])
        self.mode.setVisible(self.step == "pipeline" and (self._is_live or self.project.spec.input != InputKind.TABLE))
        self.subtitle.setText("" if self.step == "pipeline" else "Run a model on a line, or behind one request")
        self.deploy.setVisible(self.step == "pipeline")
        self.error_view.text.setText(self.files.unreadable)
        self.selector.setVisible(self.step != "loading" and (self.step != "empty" or bool(self.files.paths())))
        self.inspector.setVisible(document.step is not None)
        self.primary.set(*_PRIMARY[state])
        self.primary.setEnabled(document.is_valid if state == "stopped" else state != "stopping")
        if self._is_live:
            self.primary.set(*("Stop watching", "stop") if self.live.running else ("Start watching", "play"))
            self.primary.setEnabled(self.live.running or (document.is_valid and bool(self.live.picker.source())))
        self.export.setEnabled(document.is_valid)
        self.copy_button.setVisible(document.is_valid)
        if state == "running" and document.definition != self._served:
            actions = {"Restart it": self._restart} if document.is_valid else None
            self.outdated.say("The server still runs the pipeline that it was started with.", "info", actions)
        else:
            self.outdated.hide()
