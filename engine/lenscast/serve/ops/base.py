from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from lenscast.serve.apply_model import Runner
from lenscast.serve.definition import Settings, Step
from lenscast.serve.flow import LISTS, Flow

FOUND = *LISTS, "crops"
ANY_KIND = "picture", "row", *FOUND


class Op(Settings, ABC):
    """An op's fields are its settings."""

    takes: ClassVar[tuple[str, ...]]  # kinds of Flow
    uses_model: ClassVar[Literal["always", "optional", "never"]] = "never"

    def accepts(self, step: Step) -> tuple[str, ...]:
        return self.takes

    def fit(self, step: Step, flow: Flow) -> Flow:
        """What it gives for this input, or a LenscastError. No model is loaded, and no code of the user's runs."""
        return flow

    @abstractmethod
    def start(self, step: Step, flow: Flow) -> Runner:
        """Load what it needs. Several threads will call the result at once."""
