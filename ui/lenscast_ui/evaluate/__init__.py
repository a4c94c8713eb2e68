"""The Evaluate page."""

from lenscast_ui.evaluate.page import EvaluatePage

__all__ = ["EvaluatePage"]
