"""Typed settings, and the functions that read and combine them."""

from lenscast.config.layers import Settings as Settings
from lenscast.config.layers import merge as merge
from lenscast.config.layers import parse_assignments as parse_assignments
from lenscast.config.layers import read_toml as read_toml
from lenscast.config.layers import resolve as resolve
from lenscast.config.schema import AttrDict, Config, interpret
from lenscast.config.script import fork, new

__all__ = ["AttrDict", "Config", "fork", "interpret", "new"]
