"""Renders a bundle's pages and programs. Python reads names from `bundle.json`; C++ gets them through `literal`."""

from functools import cache
from typing import Any

import jinja2

from lenscast.core.environment import installed_version, pip_install
from lenscast.runtime.metrics import review
from lenscast_resources import FOLDER

_TEMPLATES = FOLDER / "templates" / "bundle"


def has_template(name: str) -> bool:
    return (_TEMPLATES / name).is_file()


def render(name: str, **context: Any) -> bytes:
    return _environment().get_template(name).render(context, review=review).encode()


def literal(value: Any) -> str:
    """Writes a string, a number or nested lists of them as a C++ literal."""
    if isinstance(value, str):
        plain = set(range(32, 127)) - set(b'"\\?')  # two question marks can start a trigraph
        return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in value.encode()) + '"'
    if isinstance(value, int | float):
        return repr(value)
    return "{" + ", ".join(map(literal, value)) + "}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["literal"] = literal
    environment.globals.update(pip_install=pip_install, release=installed_version)
    return environment
