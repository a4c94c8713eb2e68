"""`POST /predict`: an image as the body, in a form or in JSON."""

from pydantic import BaseModel, ConfigDict
from python_multipart import MultipartParser
from python_multipart.multipart import parse_options_header
from starlette.responses import Response

from lenscast.serve.context import RequestError
from lenscast.serve.web.exchange import Exchange, Row, from_base64, json_response, parse_json

_MAX_PARTS = 32


class _Body(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    image: str | None = None
    row: Row | None = None
    threshold: float | None = None
    log_id: str | int | None = None


def predict(exchange: Exchange, body: bytes) -> Response:
    content_type = exchange.headers.get("content-type", "")
    item: bytes | Row = body
    if content_type.lower().startswith("multipart/"):
        item = _from_form(exchange, content_type, body)
    elif "json" in content_type.lower() or body.startswith(b"{"):  # `curl -d` calls everything a form
        item = _from_json(exchange, body)
    answer = exchange.answer(item)
    return json_response(answer | {"log_id": exchange.log_id, "times_ms": exchange.context.times_ms})


def _from_json(exchange: Exchange, body: bytes) -> bytes | Row:
    given = parse_json(_Body, body)
    exchange.set_log_id(given.log_id)
    exchange.set_threshold(given.threshold)
    if given.image is not None:
        return from_base64(given.image)
    if given.row is None:
        raise RequestError(
            "The JSON should have 'image', with the file's bytes in base64, or 'row' for a table's model."
        )
    return given.row


def _from_form(exchange: Exchange, content_type: str, body: bytes) -> bytes:
    images = []
    for options, data in _parts(content_type, body):
        name = options.get(b"name")
        if name == b"log_id":
            exchange.set_log_id(data.decode("latin-1"))
        elif name == b"threshold":
            exchange.set_threshold(data)
        elif name == b"image" or b"filename" in options:
            images.append(data)
    if len(images) != 1:
        raise RequestError(f"The form should hold one image, in a field such as 'image', but holds {len(images)}.")
    return images[0]


def _parts(content_type: str, body: bytes) -> list[tuple[dict[bytes, bytes], bytes]]:
    """Return each part's Content-Disposition options and data. No upload is written to the disk."""
    parts: list[tuple[dict[bytes, bytes], bytes]] = []
    name, value, data = bytearray(), bytearray(), bytearray()
    options: dict[bytes, bytes] = {}

    def end_header() -> None:
        if name.lower() == b"content-disposition":
            options.update(parse_options_header(bytes(value))[1])
        name.clear()
        value.clear()

    def end_part() -> None:
        if len(parts) == _MAX_PARTS:
            raise ValueError(f"it has more than {_MAX_PARTS} fields")
        parts.append((dict(options), bytes(data)))
        options.clear()
        data.clear()

    try:
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise ValueError("its Content-Type names no boundary")
        MultipartParser(
            boundary,
            {
                "on_header_field": lambda chunk, start, end: name.extend(chunk[start:end]),
                "on_header_value": lambda chunk, start, end: value.extend(chunk[start:end]),
                "on_header_end": end_header,
                "on_part_data": lambda chunk, start, end: data.extend(chunk[start:end]),
                "on_part_end": end_part,
            },
        ).write(body)
    except ValueError as error:
        raise RequestError(f"The form cannot be read: {error}.") from None
    return parts
