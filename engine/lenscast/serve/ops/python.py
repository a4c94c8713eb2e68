"""The op that runs a user's Python class."""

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
from lenscast.core.images import to_rgb
from lenscast.core.intensity_range import Intensity
from lenscast.runtime.decoders.answers import MAP_KEYS
from lenscast.serve.apply_model import Runner, make_runner
from lenscast.serve.batching import DynamicBatcher
from lenscast.serve.bundles import bundle_predictor
from lenscast.serve.context import RequestContext
from lenscast.serve.definition import PipelineStep
from lenscast.serve.ops.base import ANY_KIND, PipelineOp
from lenscast.serve.ops.models import bundle_of, is_onnx_file, takes_rows
from lenscast.serve.schema import ANY_KEY, MODEL_LISTS, OpOutputs, Schema, keys_of
from lenscast.serve.state import AnswerDict, RequestState, Roi, content_of

_Model = Callable[[Sequence[Any], RequestContext], Sequence[Any]]
_STRUCTURAL = {*MODEL_LISTS, *MAP_KEYS, "picture"}  # later ops depend on these, so they must be known at load


class PythonOp(PipelineOp):
    """Runs a class of your own on the image, or on each crop."""

    input_kinds = ANY_KIND
    uses_model = "optional"

    code: str = Field(description="The Python file.")
    class_name: str = Field(alias="class", description="The class in it, which has a method `answer`.")
    gives: list[str] = Field([], description="The keys of its answer, for the ops that follow.")
    arguments: dict[str, Any] = Field({}, description="Passed to the class by name.")

    def accepted_kinds(self, step: PipelineStep) -> tuple[str, ...]:
        if not step.model or is_onnx_file(step.model):
            return self.input_kinds
        return ("row",) if takes_rows(step) else tuple(kind for kind in self.input_kinds if kind != "row")

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        if len(set(MODEL_LISTS).intersection(self.gives)) > 1:
            raise LenscastError("An op can give only one of objects, lines and regions.")
        if schema.kind == "row" and _STRUCTURAL.intersection(self.gives):
            raise LenscastError("A row of a table has no image, mask, objects or lines.")
        return schema.with_outputs(step.name, self._outputs)

    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        instance = self._instantiate()
        prepare = getattr(instance, "prepare", None)
        if is_onnx_file(step.model) and not prepare:
            raise LenscastError(f"With an ONNX file, {self.class_name} needs a method `prepare` to make its input.")
        model, has_bundle = _load_model(step), step.model and not is_onnx_file(step.model)
        intensity = getattr(bundle_of(step).manifest.input, "intensity", None) if has_bundle else None

        def predict_rois(items: Sequence[Roi], state: RequestState, context: RequestContext) -> list[AnswerDict]:
            images = [_copy_input(content_of(item), intensity or context.intensity) for item in items]
            found = [copy.deepcopy(item.answer() if schema.kind == "crops" else state.answer()) for item in items]
            outputs: Sequence[Any] = list(map(prepare, images)) if prepare else images
            if model:
                outputs = model(outputs, context)
            extra_arguments = [outputs] if model or prepare else []
            return [
                self._validate_answer(instance.answer(*each), each[0])
                for each in zip(images, found, *extra_arguments, strict=True)
            ]

        return make_runner(step.name, predict_rois, schema, self._outputs)

    @property
    def _outputs(self) -> OpOutputs:
        items = next((name for name in MODEL_LISTS if name in self.gives), "")
        return OpOutputs(
            keys_of(*(key for key in self.gives if key not in (items, "picture"))), items, keys_of(ANY_KEY)
        )

    def _instantiate(self) -> Any:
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

    def _validate_answer(self, answer: object, image: Any) -> AnswerDict:
        """Validate the answer and convert it to JSON types, so that every interface gives the same result."""
        if not isinstance(answer, dict):
            raise LenscastError(f"`answer` should return a dict, not {type(answer).__name__}.")
        if missing := [key for key in self.gives if key not in answer]:
            raise LenscastError(f"Its answer lacks '{missing[0]}', which is among its `gives`.")
        if undeclared := _STRUCTURAL.intersection(answer).difference(self.gives):
            raise LenscastError(f"Its answer has '{min(undeclared)}', which must then be among its `gives`.")
        arrays = {key: np.asarray(answer[key]) for key in (*MAP_KEYS, "picture") if key in answer}
        for key, array in arrays.items():
            shape = image.shape[: 2 if key in MAP_KEYS else 3]
            if array.dtype != np.uint8 or array.shape != shape:
                raise LenscastError(f"Its '{key}' should be uint8, and of the shape {shape}.")
        plain = to_jsonable_python({key: answer[key] for key in answer if key not in arrays}, fallback=_array_to_list)
        if any("box" not in item and "polygon" not in item for name in MODEL_LISTS for item in plain.get(name, ())):
            raise LenscastError("Each thing that it finds needs a 'box' or a 'polygon'.")
        if not isinstance(plain.get("reasons", []), list):
            raise LenscastError("Its 'reasons' should be a list.")
        return plain | arrays


def _load_model(step: PipelineStep) -> _Model | None:
    if not step.model:
        return None
    if is_onnx_file(step.model):
        from lenscast.serve.external_onnx.network import OnnxModel  # loads ONNX Runtime

        network = OnnxModel(step.model)
        batcher = DynamicBatcher(network, network.batch_bytes)

        def outputs(inputs: Sequence[Any], context: RequestContext) -> list[Any]:
            found = dict(batcher.run_rows([np.asarray(each) for each in inputs]))
            return [found[number] for number in range(len(inputs))]

        return outputs
    predict = bundle_predictor(bundle_of(step))
    return lambda inputs, context: [answer.to_dict() for answer in predict(inputs, context)]


def _copy_input(content: Any, intensity: Intensity | None) -> Any:
    return dict(content) if isinstance(content, dict) else to_rgb(content, intensity).copy()


def _array_to_list(value: object) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise LenscastError(f"Its answer holds a {type(value).__name__}, which JSON cannot.")
    return value.tolist()
