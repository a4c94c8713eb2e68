"""KServe's v2 inference protocol over REST, with Triton's extension for binary tensors."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, RootModel
from starlette.responses import Response

from lenscast.runtime.decoders.multi_label import label_of
from lenscast.serve.context import RequestError
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.web.exchange import Exchange, Row, encode_json, from_base64, json_response, parse_json

VERSION = "1"
_JSON_LENGTH = "Inference-Header-Content-Length"
_SCALAR_OUTPUTS = {
    "label": "BYTES",
    "text": "BYTES",
    "code": "BYTES",
    "score": "FP32",
    "value": "FP64",
    "passes": "BOOL",
    "unfamiliar": "BOOL",
}
_TYPES = {"FP32": "<f4", "FP64": "<f8", "BOOL": "?"}
_LENGTH = struct.Struct("<I")  # before each element of a BYTES tensor
_MAX_ITEMS = 256


class _Named(BaseModel):
    name: str
    parameters: dict[str, Any] = {}


class _Tensor(_Named):
    shape: list[NonNegativeInt] = Field(max_length=4)
    datatype: str
    data: list[Any] = []


class _Request(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] = {}
    inputs: list[_Tensor]
    outputs: list[_Named] = []


def metadata(pipeline: Pipeline) -> dict[str, Any]:
    return {
        "name": pipeline.name,
        "versions": [VERSION],
        "platform": "lenscast_pipeline",
        "inputs": [{"name": _input_of(pipeline), "datatype": "BYTES", "shape": [-1]}],
        "outputs": [{"name": name, "datatype": kind, "shape": [-1]} for name, kind in _outputs_of(pipeline).items()],
    }


def infer(exchange: Exchange, body: bytes) -> Response:
    length = exchange.headers.get(_JSON_LENGTH, str(len(body)))
    if not length.isdecimal() or len(length) > 18 or int(length) > len(body):
        raise RequestError(f"{_JSON_LENGTH} should be the number of bytes of JSON that the body begins with.")
    request, pipeline = parse_json(_Request, body[: int(length)]), exchange.pipeline
    exchange.set_log_id(request.id)
    exchange.set_threshold(request.parameters.get("threshold"))
    if [tensor.name for tensor in request.inputs] != [_input_of(pipeline)]:
        raise RequestError(f"The model has one input, named '{_input_of(pipeline)}'.")
    datatypes = _outputs_of(pipeline)
    wanted = {each.name: each.parameters for each in request.outputs} or {name: {} for name in datatypes}
    if wanted.keys() - datatypes.keys():
        raise RequestError(f"The model's outputs are: {', '.join(datatypes)}.")
    answers = [exchange.answer(item) for item in _decode_input(exchange, request.inputs[0], body[int(length) :])]

    outputs: list[dict[str, Any]] = []
    blobs = []
    for name, parameters in wanted.items():
        values = [_output_value(answer, name) for answer in answers]
        if datatypes[name] == "BYTES":  # a tensor has no null, which `code` is where none was read
            values = ["" if value is None else value for value in values]
        outputs.append({"name": name, "datatype": datatypes[name], "shape": [len(values)]})
        if parameters.get("binary_data", request.parameters.get("binary_data_output")):
            blobs.append(_pack_tensor(values, datatypes[name]))
            outputs[-1]["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            outputs[-1]["data"] = values
    reply = {
        "model_name": pipeline.name,
        "model_version": VERSION,
        "id": exchange.log_id if request.id is None else request.id,
        "parameters": {f"{op}_ms": ms for op, ms in exchange.context.times_ms.items()},
        "outputs": outputs,
    }
    if not blobs:
        return json_response(reply)
    head = encode_json(reply)
    return Response(b"".join([head, *blobs]), 200, {_JSON_LENGTH: str(len(head))}, "application/octet-stream")


def _input_of(pipeline: Pipeline) -> str:
    return "row" if pipeline.takes_rows else "image"


def _outputs_of(pipeline: Pipeline) -> dict[str, str]:
    """Return each output tensor's type: `answer` for the whole JSON, and the scalar keys whose types are known."""
    keys = pipeline.nodes[-1].schema.root
    from_python_ops = {key for node in pipeline.nodes for key in node.step.settings.get("gives", ())}
    plain = {name: kind for name, kind in _SCALAR_OUTPUTS.items() if name in keys and name not in from_python_ops}
    return {"answer": "BYTES"} | plain


def _output_value(answer: dict[str, Any], name: str) -> Any:
    if name == "answer":
        return encode_json(answer).decode()
    return label_of(answer) if name == "label" else answer[name]


def _decode_input(exchange: Exchange, tensor: _Tensor, binary: bytes) -> Sequence[Any]:
    if tensor.parameters.get("binary_data_size", 0) != len(binary):
        raise RequestError(f"The input's binary_data_size should be the {len(binary)} bytes that follow the JSON.")
    if tensor.datatype == "UINT8" and tensor.name == "image":
        return _pixel_arrays(tensor, binary, exchange.limits.pixels)
    if tensor.datatype != "BYTES":
        raise RequestError("The input should be BYTES, each element a whole image file, or else UINT8 pixels.")
    elements: list[Any] = _unpack_bytes(binary) if binary else _flatten(tensor.data)
    if len(elements) != math.prod(tensor.shape) or not all(isinstance(each, str | bytes) for each in elements):
        raise RequestError(f"The input's data should be as many strings as its shape says, which is {tensor.shape}.")
    _check_count(len(elements))
    if tensor.name == "row":
        return [parse_json(RootModel[Row], each if binary else each.encode()).root for each in elements]
    return elements if binary else list(map(from_base64, elements))


def _pixel_arrays(tensor: _Tensor, binary: bytes, max_pixels: int) -> Sequence[Any]:
    shape = [1, *tensor.shape] if len(tensor.shape) == 3 else tensor.shape
    if len(shape) != 4 or shape[3] not in (1, 3):
        raise RequestError("UINT8 pixels should have the shape H, W, 3 or N, H, W, 3, in RGB; or 1 for grey.")
    _check_count(shape[0])
    if shape[1] * shape[2] > max_pixels:
        raise RequestError(f"The image has more than {max_pixels:,} pixels.", 413)
    try:
        return list(np.frombuffer(binary or bytes(_flatten(tensor.data)), np.uint8).reshape(shape))
    except (TypeError, ValueError):
        raise RequestError(
            f"The input's data should be numbers from 0 to 255 that fill the shape {tensor.shape}."
        ) from None


def _check_count(count: int) -> None:
    if count > _MAX_ITEMS:
        raise RequestError(f"A request may hold at most {_MAX_ITEMS} images or rows.", 413)


def _flatten(data: list[Any]) -> list[Any]:
    while data and all(isinstance(each, list) for each in data):
        data = [value for each in data for value in each]
    return data


def _unpack_bytes(binary: bytes) -> list[bytes]:
    elements, end = [], 0
    while end + _LENGTH.size <= len(binary):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(binary, end)[0]
        elements.append(binary[start:end])
        _check_count(len(elements))
    if end != len(binary):
        raise RequestError("Each element of a binary BYTES input should follow its length, in 4 bytes, little-endian.")
    return elements


def _pack_tensor(values: Sequence[Any], kind: str) -> bytes:
    if kind in _TYPES:
        return np.array(values, _TYPES[kind]).tobytes()
    return b"".join(_LENGTH.pack(len(data)) + data for data in map(str.encode, values))
