"""One HTTP request and its response, with the encoding that all routes share."""

import base64
import binascii
import os
import re
import time
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.responses import Response

from lenscast.core.image_pages import require_single_page
from lenscast.core.images import ImageError, TooManyPixels, read_native
from lenscast.serve.client import encode_png
from lenscast.serve.context import LOG_ID, RequestContext, RequestError
from lenscast.serve.definition import describe_error
from lenscast.serve.limits import Limits
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.state import AnswerDict

M = TypeVar("M", bound=BaseModel)
Row = dict[str, bool | int | float | str | None]

LOG_ID_HEADER = "X-Request-ID"
_LOG_ID = re.compile(r"[ -~]{1,128}")  # nothing that could break a header or forge a line of the log


class Exchange:
    def __init__(self, pipeline: Pipeline, limits: Limits, headers: Headers) -> None:
        self.pipeline, self.limits, self.headers = pipeline, limits, headers
        self.started = time.perf_counter()
        self.context = RequestContext(deadline=self.started + limits.seconds, max_pixels=limits.pixels)
        self.verdicts: list[tuple[bool | None, bool]] = []  # whether each answer passes, and is unfamiliar
        self.log_id = os.urandom(8).hex()
        self.set_log_id(headers.get(LOG_ID_HEADER))

    def set_log_id(self, given: object) -> None:
        """Use the caller's log id if it is valid, and make the id known to the calling thread or task."""
        if given is not None and _LOG_ID.fullmatch(str(given)):
            self.log_id = str(given)
        LOG_ID.set(self.log_id)

    def set_threshold(self, given: Any) -> None:
        if given is None:
            return
        try:
            if 0 <= float(given) <= 1:
                self.context.threshold = float(given)
                return
        except (TypeError, ValueError, OverflowError):
            pass
        raise RequestError("The threshold should be a number from 0 to 1.")

    def answer(self, item: bytes | NDArray[np.uint8] | Row) -> AnswerDict:
        """Run the pipeline. `item` must never be a string, which the pipeline would open as a path."""
        try:
            content = item
            if isinstance(item, bytes):
                content = read_native(item, max_pixels=self.limits.pixels)
                require_single_page(item)
            answer = self.pipeline.answer(content, self.context)
        except ImageError as error:
            raise RequestError(str(error), 413 if isinstance(error, TooManyPixels) else 400) from None
        self.verdicts.append((answer.get("passes"), bool(answer.get("unfamiliar"))))
        return answer


def encode_json(value: object) -> bytes:
    """Encode a value as JSON, with each mask as a PNG in base64."""
    return to_json(value, inf_nan_mode="null", fallback=lambda mask: base64.b64encode(encode_png(mask)).decode())


def json_response(value: object, status: int = 200) -> Response:
    return Response(encode_json(value), status, media_type="application/json")


def parse_json(model: type[M], body: bytes) -> M:
    try:
        return model.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise RequestError(f"The request's JSON: {describe_error(error)}") from None


def from_base64(text: str) -> bytes:
    """Decode base64, which may be wrapped in lines or in a data URL."""
    data = text.partition(",")[2] if text.startswith("data:") else text
    try:
        return binascii.a2b_base64("".join(data.split()), strict_mode=True)
    except ValueError:
        raise RequestError("The image should be the file's bytes in base64. The server opens no path or URL.") from None
