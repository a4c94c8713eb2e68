"""The Augment page, which edits a chain with a live preview."""

from lenscast_ui.aug.page import AugmentPage

__all__ = ["AugmentPage"]
