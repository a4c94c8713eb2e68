"""The Train page's tab of runs."""

from lenscast_ui.runs.panel import RunsPanel

__all__ = ["RunsPanel"]
