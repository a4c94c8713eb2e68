"""The server's description in OpenAPI 3.1, and a page made from it that loads nothing from elsewhere."""

from typing import Any

import jinja2
import yaml

from lenscast.serve.limits import Limits
from lenscast_resources import FOLDER

_TEMPLATES = FOLDER / "templates" / "api"


def description(version: str, limits: Limits, takes_rows: bool, needs_token: bool) -> dict[str, Any]:
    text = jinja2.Template((_TEMPLATES / "openapi.yaml").read_text(encoding="utf-8"), trim_blocks=True)
    return yaml.safe_load(text.render(version=version, limits=limits, rows=takes_rows, token=needs_token))


def page(api: dict[str, Any]) -> str:
    template = jinja2.Template((_TEMPLATES / "page.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(api=api)
