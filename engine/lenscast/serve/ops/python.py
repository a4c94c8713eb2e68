"""An op of the user's own."""

import copy
import hashlib
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import Field
from pydantic_core import to_jsonable_python

from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.images import Intensity, to_rgb
from lenscast.serve.apply_model import Runner, looking
from lenscast.serve.batches import SharedBatches
from lenscast.serve.bundles import bundle_answers
from lenscast.serve.call import Call
from lenscast.serve.definition import Step
from lenscast.serve.findings import Answer, Findings, Item, content_of
from lenscast.serve.flow import ANY_KEY, LISTS, Flow, Gives, keys_of
from lenscast.serve.ops.base import ANY_KIND, Op
from lenscast.serve.ops.models import bundle_of, is_onnx_file, takes_rows

_Model = Callable[[Sequence[Any], Call], Sequence[Any]]
_STRUCTURAL = {*LISTS, "mask", "picture"}  # the ops that follow depend on these, so they must be known at load


class Python(Op):
    """Runs a class of your own on the picture, or on each crop."""

    takes = ANY_KIND
    uses_model = "optional"

    code: str = Field(description="The Python file.")
    class_name: str = Field(alias="class", description="The class in it, which has a method `answer`.")
    gives: list[str] = Field([], description="The keys of its answer, for the ops that follow.")
    arguments: dict[str, Any] = Field({}, description="Passed to the class by name.")

    def accepts(self, step: Step) -> tuple[str, ...]:
        if not step.model or is_onnx_file(step.model):
            return self.takes
        return ("row",) if takes_rows(step) else tuple(kind for kind in self.takes if kind != "row")

    def fit(self, step: Step, flow: Flow) -> Flow:
        if len(set(LISTS).intersection(self.gives)) > 1:
            raise LenscastError("An op can give only one of objects, lines and regions.")
        if flow.kind == "row" and _STRUCTURAL.intersection(self.gives):
            raise LenscastError("A row of a table has no picture, mask, objects or lines.")
        return flow.after(step.name, self._gives)

    def start(self, step: Step, flow: Flow) -> Runner:
        own = self._instance()
        prepare = getattr(own, "prepare", None)
        if is_onnx_file(step.model) and not prepare:
            raise LenscastError(f"With an ONNX file, {self.class_name} needs a method `prepare` to make its input.")
        model, has_bundle = _model_of(step), step.model and not is_onnx_file(step.model)
        intensity = getattr(bundle_of(step).manifest.input, "intensity", None) if has_bundle else None

        def look(items: Sequence[Item], findings: Findings, call: Call) -> list[Answer]:
            pictures = [_own_copy(content_of(item), intensity or call.intensity) for item in items]
            found = [copy.deepcopy(item.answer() if flow.kind == "crops" else findings.answer()) for item in items]
            outputs: Sequence[Any] = list(map(prepare, pictures)) if prepare else pictures
            if model:
                outputs = model(outputs, call)
            third = [outputs] if model or prepare else []
            return [self._checked(own.answer(*each), each[0]) for each in zip(pictures, found, *third, strict=True)]

        return looking(step.name, look, flow, self._gives)

    @property
    def _gives(self) -> Gives:
        items = next((name for name in LISTS if name in self.gives), "")
        return Gives(keys_of(*(key for key in self.gives if key not in (items, "picture"))), items, keys_of(ANY_KEY))

    def _instance(self) -> Any:
        path = Path(self.code)
        source = path.read_bytes()
        module = ModuleType(f"pipeline_op_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}")
        module.__file__, sys.modules[module.__name__] = str(path), module  # where dataclasses look for it
        try:
            exec(compile(source, path, "exec"), vars(module))
            kind: Any = getattr(module, self.class_name, None)
            if not hasattr(kind, "answer"):
                hint = "" if kind else suggestion(self.class_name, vars(module))
                raise LenscastError(f"There is no class {self.class_name} with a method `answer`.{hint}")
            return kind(**self.arguments)
        except Exception as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.code]
            cause = str(error) if isinstance(error, LenscastError) else f"{type(error).__name__}: {error}"
            raise LenscastError(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from error

    def _checked(self, answer: object, picture: Any) -> Answer:
        """As plain data, so that Python, the command line and the server give the same."""
        if not isinstance(answer, dict):
            raise LenscastError(f"`answer` should return a dict, not {type(answer).__name__}.")
        if missing := [key for key in self.gives if key not in answer]:
            raise LenscastError(f"Its answer lacks '{missing[0]}', which is among its `gives`.")
        if undeclared := _STRUCTURAL.intersection(answer).difference(self.gives):
            raise LenscastError(f"Its answer has '{min(undeclared)}', which must then be among its `gives`.")
        arrays = {key: np.asarray(answer[key]) for key in ("mask", "picture") if key in answer}
        for key, array in arrays.items():
            shape = picture.shape[: 2 if key == "mask" else 3]
            if array.dtype != np.uint8 or array.shape != shape:
                raise LenscastError(f"Its '{key}' should be uint8, and of the shape {shape}.")
        plain = to_jsonable_python({key: answer[key] for key in answer if key not in arrays}, fallback=_listed)
        if any("box" not in item and "polygon" not in item for name in LISTS for item in plain.get(name, ())):
            raise LenscastError("Each thing that it finds needs a 'box' or a 'polygon'.")
        if not isinstance(plain.get("reasons", []), list):
            raise LenscastError("Its 'reasons' should be a list.")
        return plain | arrays


def _model_of(step: Step) -> _Model | None:
    if not step.model:
        return None
    if is_onnx_file(step.model):
        from lenscast.serve.external_onnx.network import Network  # loads ONNX Runtime

        network = Network(step.model)
        batches = SharedBatches(network, network.batch_bytes)

        def outputs(inputs: Sequence[Any], call: Call) -> list[Any]:
            found = dict(batches.each([np.asarray(each) for each in inputs]))
            return [found[number] for number in range(len(inputs))]

        return outputs
    return bundle_answers(bundle_of(step))


def _own_copy(content: Any, intensity: Intensity | None) -> Any:
    return dict(content) if isinstance(content, dict) else to_rgb(content, intensity).copy()


def _listed(value: object) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise LenscastError(f"Its answer holds a {type(value).__name__}, which JSON cannot.")
    return value.tolist()
