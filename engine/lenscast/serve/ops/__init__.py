"""The ops that a pipeline's file can name: every registered task, and the ops that need no trained model."""

from collections.abc import Iterator, Mapping

from lenscast.labels.task_spec import TASKS
from lenscast.serve.ops.barcode import BarcodeOp
from lenscast.serve.ops.base import PipelineOp
from lenscast.serve.ops.crop import CropOp
from lenscast.serve.ops.lists import FilterOp, JoinOp, ReadingOrderOp
from lenscast.serve.ops.models import MODEL_OPS
from lenscast.serve.ops.python import PythonOp
from lenscast.serve.ops.rule import RuleOp

_BUILT_IN: dict[str, type[PipelineOp]] = {
    "crop": CropOp,
    "filter": FilterOp,
    "reading-order": ReadingOrderOp,
    "barcode": BarcodeOp,
    "rule": RuleOp,
    "join": JoinOp,
    "python": PythonOp,
}


class _OpClasses(Mapping[str, type[PipelineOp]]):
    """A live view, so that a task is an op as soon as it is registered. Its kind of answer decides the class."""

    def __getitem__(self, name: str) -> type[PipelineOp]:
        return MODEL_OPS[TASKS[name].answer] if name in TASKS else _BUILT_IN[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*TASKS, *_BUILT_IN])

    def __len__(self) -> int:
        return sum(1 for _ in self)


OPS = _OpClasses()
