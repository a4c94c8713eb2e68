"""The Evaluate page, which shows a run's metrics and errors and lets the user fix labels."""

from lenscast_ui.evaluate.page import EvaluatePage

__all__ = ["EvaluatePage"]
