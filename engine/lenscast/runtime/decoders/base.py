"""The base classes of all decoders."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .answers import Answer
from .outputs import OUTPUT, UNFAMILIARITY, Outputs, concatenate, row_count, take_rows
from .tiles import InputLayout, Size, Window, union_of
from .verdict import VerdictRules


@dataclass(kw_only=True)
class Decoder(ABC):
    """Validation, verification, prediction and a bundle's example all read a model's outputs through this.

    A subclass declares the `details` of the signature that it needs as further fields.
    """

    input: Mapping[str, Any]
    classes: list[str]
    thresholds: Mapping[str, float]
    head_version: int = 1
    inspects: bool = False
    rules: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, signature: Mapping[str, Any]) -> "Decoder":
        """`signature` has the keys of `bundle.json`."""
        given = {**signature, **signature["details"]}
        return cls(**{each.name: given[each.name] for each in fields(cls) if each.name in given})

    @cached_property
    def verdict_rules(self) -> VerdictRules:
        return VerdictRules(**self.rules)

    @property
    def extra_outputs(self) -> tuple[str, ...]:
        """The names of the outputs that it reads besides the main one."""
        return ()

    @abstractmethod
    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> Sequence[Answer]:
        """Gives what the model found in each sample. `threshold` overrides the model's own."""

    def typed_answers(
        self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None
    ) -> Sequence[Answer]:
        """Gives the answers of `decode`, each with whether it is unfamiliar, in which case it does not pass."""
        answers = self.decode(outputs, sizes, threshold)
        for answer, unfamiliar in zip(answers, self.unfamiliar(row_unfamiliarity(outputs), sizes), strict=True):
            if unfamiliar or answer.unfamiliar:
                answer.mark_unfamiliar()
            elif UNFAMILIARITY in outputs:
                answer.unfamiliar = False
        return answers

    def unfamiliar(self, distances: NDArray[np.float32], sizes: Iterable[Size]) -> list[bool]:
        """Tells for each sample whether it is unfamiliar, given `row_unfamiliarity`.

        Tiles are averaged, so that a defect in one of them does not make a picture unfamiliar.
        """
        layout = InputLayout.from_json(self.input) if self.input["kind"] == "image" else None
        counts = np.array([len(layout.windows(size)) if layout else 1 for size in sizes])
        means = np.add.reduceat(distances, counts.cumsum() - counts) / counts[:, None]
        return list(map(bool, ~(means <= 1).all(1)))

    def answers(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[dict[str, Any]]:
        """Gives the same answers as `typed_answers`, as the dicts of `predict`."""
        return [answer.to_dict() for answer in self.typed_answers(outputs, sizes, threshold)]


def row_unfamiliarity(outputs: Outputs) -> NDArray[np.float32]:
    """Gives the output of that name, or zeros from a model without it. A row with a NaN in any output is NaN."""
    distances = np.array(outputs.get(UNFAMILIARITY, np.zeros((row_count(outputs), 1))), np.float32)
    for values in outputs.values():
        distances[np.isnan(values.max(tuple(range(1, values.ndim)), initial=0))] = np.nan
    return distances


class ImageOutputs(NamedTuple):
    """A model's outputs for one image."""

    outputs: Outputs  # a row for each window; all values are finite, and maps have lost their padding
    windows: list[Window]
    size: Size
    has_nan: bool = False  # before they were made finite; such an image never passes an inspection

    @property
    def main(self) -> NDArray[np.float32]:
        return self.outputs[OUTPUT]

    @property
    def roi(self) -> Window:
        return union_of(self.windows)


class ImageDecoder(Decoder):
    """A decoder whose answer for an image may come from several windows."""

    @cached_property
    def layout(self) -> InputLayout:
        return InputLayout.from_json(self.input)

    def by_image(self, batches: Iterable[Outputs], sizes: Iterable[Size]) -> Iterator[ImageOutputs]:
        """Regroups rows by image. It reads `batches` lazily, so that large outputs are never all in memory."""
        rows = (take_rows(batch, slice(row, row + 1)) for batch in batches for row in range(row_count(batch)))
        for size in sizes:
            windows = self.layout.windows(size)
            outputs = concatenate(islice(rows, len(windows)))
            unpadded = {name: self.layout.unpad(array, windows[0]) for name, array in outputs.items()}
            yield ImageOutputs(_finite(unpadded), windows, size, bool(np.isnan(unpadded[OUTPUT]).any()))

    def by_row(self, outputs: Outputs) -> Iterator[ImageOutputs]:
        """Treats each row as a whole image of the input's size, for comparing two models."""
        size = self.layout.width, self.layout.height
        for row in range(row_count(outputs)):
            yield ImageOutputs(_finite(take_rows(outputs, slice(row, row + 1))), [Window(0, 0, *size)], size)


def _finite(outputs: Outputs) -> Outputs:
    arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in outputs.items()}
    return {
        name: array if np.isfinite(array).all() else np.nan_to_num(array, nan=-1e4, posinf=1e4, neginf=-1e4)
        for name, array in arrays.items()
    }
