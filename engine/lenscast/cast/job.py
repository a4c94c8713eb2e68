"""What a converter is given: files and plain values, so that it can work in another process, and without torch."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from lenscast.config.schema import Cast
from lenscast.core.progress import Progress
from lenscast.runtime.signature import Signature

if TYPE_CHECKING:
    import onnx

    from lenscast.cast.int8.calibration import Calibration


class ConversionError(Exception):
    """A converter or a runtime refused the network, crashed, or ran out of time."""


@dataclass
class Job:
    source: Path  # the network, in the form that the target asks for
    signature: Signature
    settings: Cast
    precision: str = "fp32"
    calibration: "Calibration | None" = None  # for INT8 only

    def graph(self) -> "onnx.ModelProto":
        import onnx

        return onnx.load(self.source)


def convert(converter: str, job: Job, path: Path, progress: Progress) -> None:
    resolve_name(converter)(job, path)
    if not path.exists():
        raise ConversionError("The converter wrote no file.")


def first_line(error: BaseException) -> str:
    said = str(error).partition("[Caused by the value")[0].strip()  # torch goes on to print a part of its graph
    return said.partition("\n")[0][:400] or type(error).__name__
