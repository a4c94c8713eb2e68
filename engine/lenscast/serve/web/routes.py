"""Which path does what."""

from collections.abc import Callable
from functools import partial
from importlib import metadata

from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from lenscast.serve.call import Refusal
from lenscast.serve.limits import Limits
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.web import kserve, openapi
from lenscast.serve.web.answering import Service, refused
from lenscast.serve.web.exchange import json_reply
from lenscast.serve.web.predict import predict


def application(pipeline: Pipeline, limits: Limits, token: str | None = None) -> Starlette:
    service, version = Service(pipeline, limits, token), metadata.version("lenscast")
    description = openapi.description(version, pipeline, limits, needs_token=bool(token))

    def get(path: str, reply: Callable[[], object], *, is_open: bool = False) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                if not is_open:
                    service.admit(request)
                return value if isinstance(value := reply(), Response) else json_reply(value)
            except Refusal as error:
                return refused(str(error), error.status)

        return Route(path, endpoint)

    def health(**reply: object) -> object:
        if service.workers.stuck:
            raise Refusal("Every worker is stuck in an op. Restart the server.", 503)
        return reply

    routes = [
        Route("/predict", partial(service.answer, predict), methods=["POST"]),
        get("/v2/health/live", partial(health, live=True), is_open=True),
        get("/v2/health/ready", partial(health, live=True, ready=True), is_open=True),
        get("/v2", lambda: {"name": "lenscast", "version": version, "extensions": ["binary_tensor_data"]}),
        get("/metrics", lambda: Response(service.metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)),
        get("/stats", service.metrics.stats),
        get("/openapi.json", lambda: description, is_open=True),
        get("/docs", lambda: HTMLResponse(openapi.page(description)), is_open=True),
        get("/", lambda: RedirectResponse("docs"), is_open=True),
    ]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            Route(f"{model}/infer", partial(service.answer, kserve.infer), methods=["POST"]),
            get(f"{model}/ready", partial(health, name=pipeline.name, ready=True)),
            get(model, partial(kserve.metadata, pipeline)),
        ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _no_route})


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = refused(f"{error.detail}. POST an image to /predict; /docs lists the routes.", error.status_code)
    response.headers.update(error.headers or {})
    return response
