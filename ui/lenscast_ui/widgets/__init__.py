"""The parts that pages are made of. `plot` and `curves` are imported apart, since pyqtgraph is slow to load."""

from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button, Segments, Select
from lenscast_ui.widgets.dialogs import Dialog, ask, show_in_folder, tell
from lenscast_ui.widgets.drop import DropZone, dropped_paths
from lenscast_ui.widgets.layout import STRETCH, boxed, clear, column, form, row, scrolling
from lenscast_ui.widgets.panels import Card, Divider, EmptyState, Fold, Stat
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.table import Table
from lenscast_ui.widgets.text import Badge, Glyph, Line, Text, plain_tip, restyle
from lenscast_ui.widgets.tile import Tile

__all__ = [
    "STRETCH",
    "Badge",
    "Banner",
    "Button",
    "Card",
    "Dialog",
    "Divider",
    "DropZone",
    "EmptyState",
    "Fold",
    "Glyph",
    "Line",
    "ProgressStrip",
    "Segments",
    "Select",
    "Stat",
    "Table",
    "Text",
    "Tile",
    "ask",
    "boxed",
    "clear",
    "column",
    "dropped_paths",
    "form",
    "plain_tip",
    "restyle",
    "row",
    "scrolling",
    "show_in_folder",
    "tell",
]
