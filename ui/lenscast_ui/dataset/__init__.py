"""The Data page, and the grids and overlays that other pages borrow."""

from lenscast_ui.dataset.page import DataPage

__all__ = ["DataPage"]
