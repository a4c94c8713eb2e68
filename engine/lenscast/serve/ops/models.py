"""One op class for each kind of answer. The model is a bundle, or a third-party ONNX file with a description."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from lenscast.core.errors import LenscastError
from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.decoders.answers import Answer
from lenscast.runtime.decoders.verdict import VERDICT_KEYS
from lenscast.runtime.signature import Details, Signature
from lenscast.serve.apply_model import Predictor, Runner, make_runner
from lenscast.serve.bundles import bundle_predictor, open_bundle
from lenscast.serve.context import RequestContext
from lenscast.serve.definition import PipelineStep
from lenscast.serve.external_onnx.inputs import InputDescription
from lenscast.serve.external_onnx.outputs import Boxes, ClassMap, ClassScores, LabelScores, OutputDescription
from lenscast.serve.external_onnx.text import CtcSteps, TextMap
from lenscast.serve.ops.base import PipelineOp
from lenscast.serve.schema import Keys, OpOutputs, Schema, keys_of
from lenscast.serve.state import AnswerDict, RequestState, Roi, content_of


def is_onnx_file(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".onnx" and path.is_file()


def bundle_of(step: PipelineStep) -> Bundle:
    assert step.model
    bundle = open_bundle(step.model)
    bundle.check_usable()
    return bundle


def takes_rows(step: PipelineStep) -> bool:
    return not is_onnx_file(step.model) and bundle_of(step).manifest.input.kind == "table"


class ModelOp(PipelineOp):
    input_kinds: ClassVar[tuple[str, ...]] = "image", "crops"
    uses_model = "always"

    def accepted_kinds(self, step: PipelineStep) -> tuple[str, ...]:
        return ("row",) if takes_rows(step) else self.input_kinds

    @staticmethod
    @abstractmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs: ...

    def model_outputs(self, step: PipelineStep, classes: Sequence[str]) -> OpOutputs:
        """Add the keys that only some models have, so that a condition on a missing key is refused at load."""
        outputs = self.outputs_for(classes)
        if is_onnx_file(step.model) or not bundle_of(step).manifest.familiar:
            return outputs
        return replace(outputs, keys=outputs.keys | keys_of("unfamiliar"))

    def runs(self, model: Signature, step: PipelineStep) -> bool:
        return model.task == step.op

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        bundle = bundle_of(step)
        if not self.runs(bundle.manifest, step):
            raise LenscastError(f"It is a {step.op} op, but {bundle.source} is a {bundle.manifest.task} model.")
        return schema.with_outputs(step.name, self.model_outputs(step, bundle.manifest.classes))

    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        predict, classes = self.load(step)

        def predict_rois(items: Sequence[Roi], state: RequestState, context: RequestContext) -> list[AnswerDict]:
            return [answer.to_dict() for answer in predict(list(map(content_of, items)), context)]

        return make_runner(step.name, predict_rois, schema, self.model_outputs(step, classes))

    def load(self, step: PipelineStep) -> tuple[Predictor, list[str]]:
        """Return the model's predictor and its classes."""
        bundle = bundle_of(step)
        return bundle_predictor(bundle, self.reads(step)), bundle.manifest.classes

    def reads(self, step: PipelineStep) -> bool:
        """Whether a recogniser in its bundle reads the lines that it finds."""
        return False


class ImageModelOp(ModelOp):
    threshold: float | None = Field(None, ge=0, le=1, description="The least score that counts; else the model's own.")
    input: InputDescription | None = Field(None, description="For an ONNX file: how an image becomes its input.")
    output: OutputDescription = Field(description="For an ONNX file: what its output means.")
    names: list[str] | str | None = Field(None, description="For an ONNX file: classes or characters, or their file.")

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        if is_onnx_file(step.model):
            if not self.input:
                raise LenscastError("An ONNX file needs an `input` table that says how to prepare an image for it.")
            return schema.with_outputs(step.name, self.model_outputs(step, self.output.read_names(self.names)))
        if extra := self.model_fields_set & {"input", "output", "names"}:
            raise LenscastError(f"A bundle describes itself, so `{min(extra)}` is only for an ONNX file.")
        return super().infer_schema(step, schema)

    def model_outputs(self, step: PipelineStep, classes: Sequence[str]) -> OpOutputs:
        outputs = super().model_outputs(step, classes)
        details = Details() if is_onnx_file(step.model) else bundle_of(step).manifest.details
        optional: Keys = {}
        if details.inspects and (
            outputs.list_name in ("objects", "regions") or details.good or "labels" in outputs.keys
        ):
            optional |= keys_of(*VERDICT_KEYS)
        elif self.threshold is not None and "score" in outputs.keys and not outputs.list_name:
            optional |= keys_of("confident")
        return replace(outputs, keys=outputs.keys | optional)

    def load(self, step: PipelineStep) -> tuple[Predictor, list[str]]:
        if self.input and step.model:
            from lenscast.serve.external_onnx.network import onnx_predictor  # loads ONNX Runtime

            predict, names = onnx_predictor(step.model, self.input, self.output, self.output.read_names(self.names))
        else:
            predict, names = super().load(step)

        def at_threshold(contents: Sequence[Any], context: RequestContext) -> Sequence[Answer]:
            return predict(
                contents, replace(context, threshold=self.threshold) if context.threshold is None else context
            )

        return at_threshold, names


class ClassifyOp(ImageModelOp):
    """Names the class of the image, or of each crop."""

    output: ClassScores = ClassScores()

    @staticmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs:
        return OpOutputs(keys_of("label", "scores", classes=classes) | keys_of("score"))

    def runs(self, model: Signature, step: PipelineStep) -> bool:
        return super().runs(model, step) or _answers_as_classifier(model)

    def model_outputs(self, step: PipelineStep, classes: Sequence[str]) -> OpOutputs:
        outputs = super().model_outputs(step, classes)
        if is_onnx_file(step.model) or not _answers_as_classifier(manifest := bundle_of(step).manifest):
            return outputs
        verdict = keys_of(*VERDICT_KEYS) if manifest.details.inspects else {}
        return replace(outputs, keys=outputs.keys | keys_of("labels", classes=classes) | verdict)


def _answers_as_classifier(model: Signature) -> bool:
    """A multi-label model of release 0.1.0 does, and its pipelines have the op `classify`."""
    return TASKS[model.task].answer == AnswerKind.LABELS and model.head_version == 1


class LabelsOp(ImageModelOp):
    """Names every label that the image has, or each crop."""

    output: LabelScores = LabelScores()

    @staticmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs:
        return OpOutputs(keys_of("label", "labels", "scores", classes=classes))  # a condition on `label` reads `labels`


class DetectOp(ImageModelOp):
    """Finds objects in the image, or in each crop."""

    output: Boxes = Boxes()

    @staticmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs:
        return OpOutputs({}, "objects", keys_of("label", classes=classes) | keys_of("score"))


class RotatedDetectOp(DetectOp):
    """Finds objects with their rotated boxes in the image, or in each crop."""

    @staticmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs:
        return OpOutputs({}, "objects", keys_of("label", classes=classes) | keys_of("score", "angle"))


class InstanceSegmentOp(DetectOp):
    """Finds objects with their outlines in the image, or in each crop."""


class SegmentOp(ImageModelOp):
    """Gives a class to each pixel of the image, or of each crop."""

    output: ClassMap = ClassMap()

    @staticmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs:
        return OpOutputs(
            keys_of("mask") | keys_of("areas", classes=classes),
            "regions",
            keys_of("label", classes=classes) | keys_of("score", "area"),
            classes,
        )


class AnomalyOp(ImageModelOp):
    """Scores how unlike the good pictures the image is, or each crop, and outlines where."""

    output: ClassMap = ClassMap()

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        if is_onnx_file(step.model):
            raise LenscastError("An anomaly op needs a bundle, since an ONNX file does not hold its threshold.")
        return super().infer_schema(step, schema)

    @staticmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs:
        region = keys_of("label", classes=classes[1:]) | keys_of("score", "area")
        return OpOutputs(keys_of("score", "heat", *VERDICT_KEYS), "regions", region)


class TextDetectOp(ImageModelOp):
    """Finds lines of text in the image, or in each crop, and reads them if its bundle has a recogniser."""

    read: bool = Field(True, description="Use the bundle's own recogniser, if it has one.")
    output: TextMap = TextMap()

    def reads(self, step: PipelineStep) -> bool:
        return self.read and not is_onnx_file(step.model) and bool(bundle_of(step).manifest.recognizer)

    def model_outputs(self, step: PipelineStep, classes: Sequence[str]) -> OpOutputs:
        outputs = super().model_outputs(step, classes)
        texts = keys_of("text", "text_score") if self.reads(step) else {}
        return replace(outputs, item_keys=outputs.item_keys | texts)

    @staticmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs:
        return OpOutputs({}, "lines", keys_of("score"))


class TextRecognizeOp(ImageModelOp):
    """Reads the image, or each crop, as one line of text."""

    output: CtcSteps = CtcSteps()

    @staticmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs:
        return OpOutputs(keys_of("text", "score"))


class RegressOp(ModelOp):
    """Predicts a number from a row of a table, an image, or each crop."""

    @staticmethod
    def outputs_for(classes: Sequence[str]) -> OpOutputs:
        return OpOutputs(keys_of("value"))


MODEL_OPS: dict[AnswerKind, type[ModelOp]] = {
    AnswerKind.CLASS: ClassifyOp,
    AnswerKind.LABELS: LabelsOp,
    AnswerKind.OBJECTS: DetectOp,
    AnswerKind.ROTATED_OBJECTS: RotatedDetectOp,
    AnswerKind.INSTANCES: InstanceSegmentOp,
    AnswerKind.MASK: SegmentOp,
    AnswerKind.LINES: TextDetectOp,
    AnswerKind.TEXT: TextRecognizeOp,
    AnswerKind.VALUE: RegressOp,
    AnswerKind.ANOMALY: AnomalyOp,
}
