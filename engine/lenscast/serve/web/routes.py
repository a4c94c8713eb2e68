"""The server's routes, and their OpenAPI description."""

from collections.abc import Callable
from functools import lru_cache, partial
from importlib import metadata
from typing import Any

import jinja2
import yaml
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from lenscast.serve.context import RequestError
from lenscast.serve.limits import Limits
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.web import kserve
from lenscast.serve.web.exchange import json_response
from lenscast.serve.web.predict import predict
from lenscast.serve.web.service import Service, error_response
from lenscast_resources import FOLDER

_TEMPLATES = FOLDER / "templates" / "api"


def openapi_spec(version: str, pipeline: Pipeline, limits: Limits, needs_token: bool) -> dict[str, Any]:
    """Return the OpenAPI 3.1 description of the server."""
    text = jinja2.Template((_TEMPLATES / "openapi.yaml").read_text(encoding="utf-8"), trim_blocks=True)
    api = yaml.safe_load(text.render(version=version, limits=limits, rows=pipeline.takes_rows, token=needs_token))
    ops, schema = ", ".join(node.step.name for node in pipeline.nodes), pipeline.nodes[-1].schema
    api["info"]["description"] = f"The pipeline named '{pipeline.name}', whose ops are: {ops}."
    answer = api["components"]["schemas"]["Answer"]
    given = {*schema.root, *schema.lists, *answer["required"]}
    answer["properties"] = {key: schema for key, schema in answer["properties"].items() if key in given}
    return api


def docs_page(api: dict[str, Any]) -> str:
    """Render the API's reference page, which loads nothing from other sites."""
    template = jinja2.Template((_TEMPLATES / "page.html").read_text(encoding="utf-8"), autoescape=True)
    return template.render(api=api)


def application(current: Callable[[], Pipeline], limits: Limits, token: str | None = None) -> Starlette:
    service, version = Service(current, limits, token), metadata.version("lenscast")
    description_of = lru_cache(1)(partial(openapi_spec, version, limits=limits, needs_token=bool(token)))

    def get(path: str, reply: Callable[[], object], *, is_open: bool = False) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                if not is_open:
                    service.authorize(request)
                return value if isinstance(value := reply(), Response) else json_response(value)
            except RequestError as error:
                return error_response(str(error), error.status)

        return Route(path, endpoint)

    def health(**reply: object) -> object:
        if service.workers.stuck:
            raise RequestError("Every worker is stuck in an op. Restart the server.", 503)
        return reply

    routes = [
        Route("/predict", partial(service.answer, predict), methods=["POST"]),
        get("/v2/health/live", partial(health, live=True), is_open=True),
        get("/v2/health/ready", partial(health, live=True, ready=True), is_open=True),
        get("/v2", lambda: {"name": "lenscast", "version": version, "extensions": ["binary_tensor_data"]}),
        get("/metrics", lambda: Response(service.metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)),
        get("/stats", service.metrics.stats),
        get("/openapi.json", lambda: description_of(current()), is_open=True),
        get("/docs", lambda: HTMLResponse(docs_page(description_of(current()))), is_open=True),
        get("/", lambda: RedirectResponse("docs"), is_open=True),
    ]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            Route(f"{model}/infer", partial(service.answer, kserve.infer), methods=["POST"]),
            get(f"{model}/ready", lambda: health(name=current().name, ready=True)),
            get(model, lambda: kserve.metadata(current())),
        ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _no_route})


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = error_response(f"{error.detail}. POST an image to /predict; /docs lists the routes.", error.status_code)
    response.headers.update(error.headers or {})
    return response
