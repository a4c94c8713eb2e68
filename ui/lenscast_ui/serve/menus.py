"""The menus that offer bundles and ops."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu, QWidget

from lenscast.aug.op_info import summary_of
from lenscast.serve.ops import OPS
from lenscast_ui.serve.inventory import Stock
from lenscast_ui.welcome.questions import choose_folder
from lenscast_ui.widgets import plain_tip


def offer_bundles(menu: QMenu, stock: Stock, take: Callable[[Path], object]) -> None:
    if stock.bundles:
        _head(menu, "This project's models")
    _list(menu, stock.bundles, take)
    _head(menu, "Other models")
    for project, bundles in stock.elsewhere.items():
        _list(menu.addMenu(_plain(project)), bundles, take)
    menu.addAction("Choose a bundle's folder…", partial(_choose, menu, take))


def offer_ops(menu: QMenu, take: Callable[[str], object]) -> None:
    menu.setToolTipsVisible(True)
    _head(menu, "Ops")
    for name, op in OPS.items():
        if op.uses_model != "always":
            action = menu.addAction(name.replace("-", " ").capitalize(), partial(take, name))
            action.setToolTip(plain_tip(summary_of(op)))


def _head(menu: QMenu, text: str) -> None:
    menu.addSeparator()
    menu.addAction(text).setEnabled(False)  # a section's title is not drawn under a style sheet


def _list(menu: QMenu, bundles: Mapping[Path, str], take: Callable[[Path], object]) -> None:
    for folder, words in bundles.items():
        menu.addAction(_plain(words), partial(take, folder))


def _choose(parent: QWidget, take: Callable[[Path], object]) -> None:
    for folder in choose_folder(parent, "Choose the folder that holds a bundle.json"):
        take(folder)


def _plain(text: str) -> str:
    return text.replace("&", "&&")
