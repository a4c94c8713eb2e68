"""One op class for each kind of answer. The model is a bundle, or a third-party ONNX file with a description."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from lenscast.core.errors import LenscastError
from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.signature import Details
from lenscast.serve.apply_model import Answers, Runner, looking
from lenscast.serve.bundles import bundle_answers, bundle_at
from lenscast.serve.call import Call
from lenscast.serve.definition import Step
from lenscast.serve.external_onnx.inputs import InputDescription
from lenscast.serve.external_onnx.outputs import Boxes, ClassMap, ClassScores, OutputDescription
from lenscast.serve.external_onnx.text import CtcSteps, TextMap
from lenscast.serve.findings import Answer, Findings, Item, content_of
from lenscast.serve.flow import Flow, Gives, keys_of
from lenscast.serve.ops.base import Op


def is_onnx_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".onnx" and path.is_file()


def bundle_of(step: Step) -> Bundle:
    assert step.model
    bundle = bundle_at(step.model)
    bundle.check_usable()
    return bundle


def takes_rows(step: Step) -> bool:
    return not is_onnx_file(step.model) and bundle_of(step).manifest.input.kind == "table"


class ModelOp(Op):
    takes: ClassVar[tuple[str, ...]] = "picture", "crops"
    uses_model = "always"

    def accepts(self, step: Step) -> tuple[str, ...]:
        return ("row",) if takes_rows(step) else self.takes

    @staticmethod
    @abstractmethod
    def gives(classes: Sequence[str]) -> Gives: ...

    def all_that_it_gives(self, step: Step, classes: Sequence[str]) -> Gives:
        """With the keys that only some models have, so that a condition on a missing one is refused at load."""
        return self.gives(classes)

    def fit(self, step: Step, flow: Flow) -> Flow:
        bundle = bundle_of(step)
        if bundle.manifest.task != step.op:
            raise LenscastError(f"It is a {step.op} op, but {bundle.source} is a {bundle.manifest.task} model.")
        return flow.after(step.name, self.all_that_it_gives(step, bundle.manifest.classes))

    def start(self, step: Step, flow: Flow) -> Runner:
        answers, classes = self.load(step)

        def look(items: Sequence[Item], findings: Findings, call: Call) -> list[Answer]:
            return answers(list(map(content_of, items)), call)

        return looking(step.name, look, flow, self.all_that_it_gives(step, classes))

    def load(self, step: Step) -> tuple[Answers, list[str]]:
        """The model, and its classes."""
        bundle = bundle_of(step)
        return bundle_answers(bundle), bundle.manifest.classes


class PictureOp(ModelOp):
    threshold: float | None = Field(None, ge=0, le=1, description="The least score that counts; else the model's own.")
    input: InputDescription | None = Field(None, description="For an ONNX file: how a picture becomes its input.")
    output: OutputDescription = Field(description="For an ONNX file: what its output means.")
    names: list[str] | str | None = Field(None, description="For an ONNX file: classes or characters, or their file.")

    def fit(self, step: Step, flow: Flow) -> Flow:
        if is_onnx_file(step.model):
            if not self.input:
                raise LenscastError("An ONNX file needs an `input` table that says how to prepare a picture for it.")
            return flow.after(step.name, self.all_that_it_gives(step, self.output.names_from(self.names)))
        if extra := self.model_fields_set & {"input", "output", "names"}:
            raise LenscastError(f"A bundle describes itself, so `{min(extra)}` is only for an ONNX file.")
        return super().fit(step, flow)

    def all_that_it_gives(self, step: Step, classes: Sequence[str]) -> Gives:
        gives = self.gives(classes)
        details = Details() if is_onnx_file(step.model) else bundle_of(step).manifest.details
        more = keys_of("labels", classes=classes) if details.multi_label else {}
        if details.inspects and (gives.items in ("objects", "regions") or details.good):
            more |= keys_of("passes")
        elif self.threshold is not None and not gives.items:
            more |= keys_of("confident")
        return replace(gives, keys=gives.keys | more)

    def load(self, step: Step) -> tuple[Answers, list[str]]:
        if self.input and step.model:
            from lenscast.serve.external_onnx.network import wrapped_model  # loads ONNX Runtime

            answers, names = wrapped_model(step.model, self.input, self.output, self.output.names_from(self.names))
        else:
            answers, names = super().load(step)

        def at_threshold(contents: Sequence[Any], call: Call) -> list[Answer]:
            return answers(contents, replace(call, threshold=self.threshold) if call.threshold is None else call)

        return at_threshold, names


class Classify(PictureOp):
    """Names the class of the picture, or of each crop."""

    output: ClassScores = ClassScores()

    @staticmethod
    def gives(classes: Sequence[str]) -> Gives:
        return Gives(keys_of("label", "scores", classes=classes) | keys_of("score"))


class Detect(PictureOp):
    """Finds objects in the picture, or in each crop."""

    output: Boxes = Boxes()

    @staticmethod
    def gives(classes: Sequence[str]) -> Gives:
        return Gives({}, "objects", keys_of("label", classes=classes) | keys_of("score"))


class Segment(PictureOp):
    """Gives a class to each pixel of the picture, or of each crop."""

    output: ClassMap = ClassMap()

    @staticmethod
    def gives(classes: Sequence[str]) -> Gives:
        return Gives(
            keys_of("mask") | keys_of("areas", classes=classes),
            "regions",
            keys_of("label", classes=classes) | keys_of("score", "area"),
            classes,
        )


class TextDetect(PictureOp):
    """Finds lines of text in the picture, or in each crop."""

    output: TextMap = TextMap()

    @staticmethod
    def gives(classes: Sequence[str]) -> Gives:
        return Gives({}, "lines", keys_of("score"))


class TextRecognize(PictureOp):
    """Reads the picture, or each crop, as one line of text."""

    output: CtcSteps = CtcSteps()

    @staticmethod
    def gives(classes: Sequence[str]) -> Gives:
        return Gives(keys_of("text", "score"))


class Regress(ModelOp):
    """Predicts a number from a row of a table, an image, or each crop."""

    @staticmethod
    def gives(classes: Sequence[str]) -> Gives:
        return Gives(keys_of("value"))


MODEL_OPS: dict[AnswerKind, type[ModelOp]] = {
    AnswerKind.CLASS: Classify,
    AnswerKind.OBJECTS: Detect,
    AnswerKind.MASK: Segment,
    AnswerKind.LINES: TextDetect,
    AnswerKind.TEXT: TextRecognize,
    AnswerKind.VALUE: Regress,
}
