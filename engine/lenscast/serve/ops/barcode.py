"""The op that reads QR codes, Data Matrix codes and linear barcodes, with zxing-cpp."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import cv2
from numpy.typing import NDArray
from pydantic import Field

from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.images import to_rgb
from lenscast.serve.apply_model import Runner, make_runner
from lenscast.serve.context import RequestContext
from lenscast.serve.definition import PipelineStep
from lenscast.serve.ops.base import ROI_KINDS, PipelineOp
from lenscast.serve.schema import OpOutputs, Schema, keys_of
from lenscast.serve.state import AnswerDict, RequestState, Roi, content_of

if TYPE_CHECKING:  # a deployment has the library only if its pipeline has this op
    from zxingcpp import Barcode, BarcodeFormats

_GROUPS = {"linear": "AllLinear", "matrix": "AllMatrix"}


class BarcodeOp(PipelineOp):
    """Reads the QR, Data Matrix and linear codes in the image, or in each crop."""

    input_kinds = "image", *ROI_KINDS
    packages = ("zxing-cpp",)

    formats: list[str] = Field([], description="Such as QR Code, Data Matrix, Code 128 or linear. Empty, all of them.")

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        """The lines, objects or crops that it is given stay the ones that the next op works on."""
        _formats_named(self.formats)
        result = schema.with_outputs(step.name, _outputs())
        if schema.list_name in ("", "codes"):
            return result
        return replace(result, kind=schema.kind, list_name=schema.list_name)

    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        formats = _formats_named(self.formats)

        def read(items: Sequence[Roi], state: RequestState, context: RequestContext) -> list[AnswerDict]:
            return [_read_codes(to_rgb(content_of(item), context.intensity), formats) for item in items]

        return make_runner(step.name, read, schema, _outputs())


def _read_codes(image: NDArray[Any], formats: "BarcodeFormats") -> AnswerDict:
    """`code` is None unless all codes say the same.

    What fails its checksum is left out: the library also reports such codes in photographs that have none.
    """
    import zxingcpp

    codes = list(map(_code_of, zxingcpp.read_barcodes(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), formats)))
    codes.sort(key=lambda code: min((y, x) for x, y in code["polygon"]))
    texts = {code["text"] for code in codes}
    return {"code": texts.pop() if len(texts) == 1 else None, "codes": codes}


def _code_of(found: "Barcode") -> AnswerDict:
    place = found.position
    corners = place.top_left, place.top_right, place.bottom_right, place.bottom_left
    return {"text": found.text, "format": str(found.format), "polygon": [[float(p.x), float(p.y)] for p in corners]}


def _outputs() -> OpOutputs:
    return OpOutputs(keys_of("code"), "codes", keys_of("text") | keys_of("format", classes=_format_names()))


def _format_names() -> list[str]:
    import zxingcpp

    readable = zxingcpp.BarcodeFormats([zxingcpp.BarcodeFormat.AllReadable])
    return list(map(str, zxingcpp.barcode_formats_list(readable)))


def _formats_named(names: Sequence[str]) -> "BarcodeFormats":
    """The library ignores letter case, spaces and hyphens in a name."""
    import zxingcpp

    parts = [part.strip() for name in names for part in name.split(",") if part.strip()]
    formats = []
    for name in parts or ["AllReadable"]:
        try:
            formats.append(zxingcpp.barcode_format_from_str(_GROUPS.get(name.lower(), name)))
        except ValueError:
            known = [*_GROUPS, *sorted(_format_names())]
            hint = suggestion(name, known) or f" Choose from: {', '.join(known)}."
            raise LenscastError(f"There is no barcode format named '{name}'.{hint}") from None
    return zxingcpp.BarcodeFormats(formats)
