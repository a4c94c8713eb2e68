"""The interface of a pipeline's ops."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from lenscast.serve.apply_model import Runner
from lenscast.serve.definition import OpSettings, PipelineStep
from lenscast.serve.schema import LISTS, Schema

ROI_KINDS = *LISTS, "crops"
ANY_KIND = "image", "row", *ROI_KINDS


class PipelineOp(OpSettings, ABC):
    """The pydantic fields of an op are its settings."""

    input_kinds: ClassVar[tuple[str, ...]]  # kinds of Schema
    uses_model: ClassVar[Literal["always", "optional", "never"]] = "never"
    packages: ClassVar[tuple[str, ...]] = ()  # what a deployment must install for it, besides its model's runtime

    def accepted_kinds(self, step: PipelineStep) -> tuple[str, ...]:
        return self.input_kinds

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        """Return the output schema for this input, or raise LenscastError. No model or user code is loaded."""
        return schema

    @abstractmethod
    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        """Load what the op needs, and return a function that several threads may call at once."""
