"""What Lenscast knows of a deployment target before it loads any converter, and what a converter is given."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from lenscast.cast.isolation import Isolation
from lenscast.config.schema import Cast
from lenscast.core.errors import ConversionError
from lenscast.core.processes import FROZEN
from lenscast.core.progress import Progress
from lenscast.runtime.signature import Signature

if TYPE_CHECKING:
    import onnx

    from lenscast.cast.int8.calibration import Calibration
PRECISIONS = ("fp32", "fp16", "int8")


@dataclass
class ConversionJob:
    source: Path  # the network, in the form that the target asks for
    signature: Signature
    settings: Cast
    precision: str = "fp32"
    calibration: "Calibration | None" = None  # for INT8 only

    def graph(self) -> "onnx.ModelProto":
        import onnx

        return onnx.load(self.source)


def convert(converter: str, job: ConversionJob, path: Path, progress: Progress) -> None:
    resolve_name(converter)(job, path)
    if not path.exists():
        raise ConversionError("The converter wrote no file.")


def copy_source(job: ConversionJob, path: Path) -> None:
    """The converter of a target whose file is an intermediate format."""
    shutil.copyfile(job.source, path)


@dataclass(frozen=True)
class Target:
    name: str  # also its switch in `config.cast`, its extra, and its runtime in `BACKENDS`
    title: str
    description: str
    file: str  # of the model, in the bundle
    converter: str  # 'module:function' of (Job, path); imported only when used
    lacks: dict[str, str] = field(default_factory=dict)  # a precision that it does not have, and why
    needs: dict[str, str] = field(default_factory=dict)  # a module that converting imports, and its package
    source: str = "onnx"  # the intermediate format that its converter reads; see `cast.intermediates`
    place: Isolation = "alone"  # where it is converted and run; other makers' libraries may clash in one process
    unavailable: Callable[[], str | None] = lambda: None  # why this computer cannot convert to it at all
    absent: Callable[[], str | None] = lambda: None  # why its runtime cannot run on this computer
    runtime_missing: Callable[[], list[str]] = list  # packages with which it could; converting does without them
    stand_in: str | None = None  # another runtime that reads the same file, to check it where its own is absent
    model_refusal: Callable[[str, Signature, Cast], str | None] = lambda *_: None  # to a precision, model and settings
    tested: bool = True  # whether we have ever run its runtime

    @property
    def precisions(self) -> tuple[str, ...]:
        return tuple(precision for precision in PRECISIONS if precision not in self.lacks)

    def missing(self) -> list[str]:
        """The packages to install, to convert and to verify on this computer."""
        return [package for module, package in self.needs.items() if not find_spec(module)] + self.runtime_missing()

    def converts_here(self) -> bool:
        return all(map(find_spec, self.needs))

    def runs_here(self) -> bool:
        """Whether an export can end as verified, and not only as converted."""
        return self.absent() is None

    def runtime(self) -> str | None:
        """The runtime that checks an export on this computer."""
        return self.name if self.runs_here() else self.stand_in

    def how_to_install(self) -> str:
        needs = f"{self.title} needs {' and '.join(self.missing())}"
        if FROZEN:
            return f"{needs}, which this desktop app was built without. A Lenscast installed with pip can add it."
        return f"{needs}. Run: lenscast doctor --install {self.name}"

    def refusal(self, precision: str, signature: Signature, settings: Cast) -> str | None:
        """Why this model cannot be exported at this precision, even with its converter installed."""
        if reason := self.unavailable():
            return reason
        if precision not in self.precisions:
            why = f" {self.lacks[precision]}" if precision in self.lacks else ""
            return f"{self.title} is exported as {' or '.join(self.precisions)}, not as '{precision}'.{why}"
        return self.model_refusal(precision, signature, settings)
