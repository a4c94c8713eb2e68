"""The Augment page: a chain's editor with a live preview."""

from lenscast_ui.aug.page import AugmentPage

__all__ = ["AugmentPage"]
