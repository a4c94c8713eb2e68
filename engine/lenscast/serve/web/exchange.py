"""One request and its reply, whichever protocol it speaks."""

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

from lenscast.core.images import ImageError, TooManyPixels, read_native, require_single_page
from lenscast.serve.call import LOG_ID, Call, Refusal
from lenscast.serve.definition import complaint
from lenscast.serve.findings import Answer
from lenscast.serve.limits import Limits
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.png import png_of

M = TypeVar("M", bound=BaseModel)
Row = dict[str, bool | int | float | str | None]

LOG_ID_HEADER = "X-Request-ID"
_LOG_ID = re.compile(r"[ -~]{1,128}")  # nothing that could break a header or forge a line of the log


class Exchange:
    def __init__(self, pipeline: Pipeline, limits: Limits, headers: Headers) -> None:
        self.pipeline, self.limits, self.headers = pipeline, limits, headers
        self.began = time.monotonic()
        self.call = Call(deadline=self.began + limits.seconds, most_pixels=limits.pixels)
        self.log_id = os.urandom(8).hex()
        self.take_log_id(headers.get(LOG_ID_HEADER))

    def take_log_id(self, given: object) -> None:
        """The caller's, if it is usable. Also makes the id known to the thread or task that calls this."""
        if given is not None and _LOG_ID.fullmatch(str(given)):
            self.log_id = str(given)
        LOG_ID.set(self.log_id)

    def take_threshold(self, given: Any) -> None:
        if given is None:
            return
        try:
            if 0 <= float(given) <= 1:
                self.call.threshold = float(given)
                return
        except (TypeError, ValueError, OverflowError):
            pass
        raise Refusal("The threshold should be a number from 0 to 1.")

    def answer(self, item: bytes | NDArray[np.uint8] | Row) -> Answer:
        """Never for a string, which the pipeline would take for a path."""
        try:
            if not isinstance(item, bytes):
                return self.pipeline.answer(item, self.call)
            pixels = read_native(item, max_pixels=self.limits.pixels)
            require_single_page(item)
            return self.pipeline.answer(pixels, self.call)
        except ImageError as error:
            raise Refusal(str(error), 413 if isinstance(error, TooManyPixels) else 400) from None


def encoded(value: object) -> bytes:
    """JSON, in which a mask is a PNG in base64."""
    return to_json(value, inf_nan_mode="null", fallback=lambda mask: base64.b64encode(png_of(mask)).decode())


def json_reply(value: object, status: int = 200) -> Response:
    return Response(encoded(value), status, media_type="application/json")


def parsed(model: type[M], body: bytes) -> M:
    try:
        return model.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise Refusal(f"The request's JSON: {complaint(error)}") from None


def from_base64(text: str) -> bytes:
    """Also in lines, or as a data URL."""
    data = text.partition(",")[2] if text.startswith("data:") else text
    try:
        return binascii.a2b_base64("".join(data.split()), strict_mode=True)
    except ValueError:
        raise Refusal("The image should be the file's bytes in base64. The server opens no path or URL.") from None
