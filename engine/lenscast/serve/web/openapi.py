"""The server's description in OpenAPI 3.1, and a page made from it that loads nothing from elsewhere."""

from typing import Any

import jinja2
import yaml

from lenscast.serve.limits import Limits
from lenscast.serve.pipeline import Pipeline
from lenscast_resources import FOLDER

_TEMPLATES = FOLDER / "templates" / "api"


def description(version: str, pipeline: Pipeline, limits: Limits, needs_token: bool) -> dict[str, Any]:
    text = jinja2.Template((_TEMPLATES / "openapi.yaml").read_text(encoding="utf-8"), trim_blocks=True)
    api = yaml.safe_load(text.render(version=version, limits=limits, rows=pipeline.takes_rows, token=needs_token))
    ops, flow = ", ".join(node.step.name for node in pipeline.nodes), pipeline.nodes[-1].flow
    api["info"]["description"] = f"The pipeline named '{pipeline.name}', whose ops are: {ops}."
    answer = api["components"]["schemas"]["Answer"]
    given = {*flow.whole, *flow.lists, *answer["required"]}
    answer["properties"] = {key: schema for key, schema in answer["properties"].items() if key in given}
    return api


def page(api: dict[str, Any]) -> str:
    template = jinja2.Template((_TEMPLATES / "page.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(api=api)
