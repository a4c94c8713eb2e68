"""The ops that a pipeline's file can name: every registered task, and the ops that need no trained model."""

from collections.abc import Iterator, Mapping

from lenscast.labels.task_spec import TASKS
from lenscast.serve.ops.base import Op
from lenscast.serve.ops.crop import Crop
from lenscast.serve.ops.lists import Filter, Join, ReadingOrder
from lenscast.serve.ops.models import MODEL_OPS
from lenscast.serve.ops.python import Python
from lenscast.serve.ops.rule import Rule

_BUILT_IN: dict[str, type[Op]] = {
    "crop": Crop,
    "filter": Filter,
    "reading-order": ReadingOrder,
    "rule": Rule,
    "join": Join,
    "python": Python,
}


class _OpClasses(Mapping[str, type[Op]]):
    """A live view, so that a task is an op as soon as it is registered. Its kind of answer decides the class."""

    def __getitem__(self, name: str) -> type[Op]:
        return MODEL_OPS[TASKS[name].answer] if name in TASKS else _BUILT_IN[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*TASKS, *_BUILT_IN])

    def __len__(self) -> int:
        return sum(1 for _ in self)


OPS = _OpClasses()
