"""The text renderer in the window."""

from lenscast_ui.render.dialog import ask_and_render

__all__ = ["ask_and_render"]
