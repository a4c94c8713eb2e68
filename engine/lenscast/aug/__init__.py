"""Augmentation: a chain language, its ops, and composers."""

from lenscast.aug.chain import Chain
from lenscast.aug.defaults import default_chain
from lenscast.aug.project import project_chain

__all__ = ["Chain", "default_chain", "project_chain"]
