"""Typed settings."""

from lenscast.config.layers import Settings, merge, parse_assignments, read_toml, resolve
from lenscast.config.schema import Config

__all__ = ["Config", "Settings", "merge", "parse_assignments", "read_toml", "resolve"]
