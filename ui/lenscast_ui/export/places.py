"""The wizard's one question."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QGridLayout, QWidget

from lenscast.cast.places import DESTINATIONS
from lenscast_ui.export.inventory import Model
from lenscast_ui.export.wording import title_of
from lenscast_ui.widgets import Tile

_ACROSS = 4


class Places(QWidget):
    """`last` fills the cell that the destinations leave free."""

    changed = Signal()

    def __init__(self, last: QWidget) -> None:
        super().__init__()
        self.tiles = {name: Tile(place.title) for name, place in DESTINATIONS.items()}
        self._group, grid = QButtonGroup(self), QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(8)
        for number, tile in enumerate([*self.tiles.values(), last]):
            grid.addWidget(tile, *divmod(number, _ACROSS))
            grid.setColumnStretch(number % _ACROSS, 1)
        for tile in self.tiles.values():
            self._group.addButton(tile)
        next(iter(self.tiles.values())).setChecked(True)
        self._group.buttonClicked.connect(self.changed)

    def value(self) -> str:
        return next(name for name, tile in self.tiles.items() if tile.isChecked())

    def offer(self, model: Model) -> None:
        for name, tile in self.tiles.items():
            tile.say(tile.title, title_of(*model.picks[name]))
