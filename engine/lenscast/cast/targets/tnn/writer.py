"""TNN's two files, in its format of version 2: the layers as text, and their weights as little-endian binary."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.cast.targets.tnn.nodes import Operand

_MAGIC = 0xFABC0004
_FLOAT, _HALF = 0, 1  # TNN's numbers for its data types


class TnnWriter:
    def __init__(self, half: bool) -> None:
        self._half = half
        self._layers: list[tuple[str, list[str], str, Sequence[float]]] = []
        self._weights: list[bytes] = []
        self._constants: dict[str, bytes] = {}

    def add(
        self,
        kind: str,
        inputs: Sequence[Operand],
        output: str = "",
        settings: Sequence[float] = (),
        weights: bytes = b"",
    ) -> str:
        """Adds a layer, and gives the name of its output, which is made up if none is asked for."""
        name = _layer_name(len(self._layers))
        if weights:
            self._weights.append(integer(0) + text(kind) + text(name) + weights)  # the name of the kind overrules the 0
        self._layers.append((kind, [self._named(value) for value in inputs], output or f"<{name}>", settings))
        return output or f"<{name}>"

    def layer_weights(self, weights: NDArray[Any]) -> bytes:
        """For the weights of convolutions and matrix products, which every device widens as it loads them."""
        return tensor(weights, self._half and bool(np.abs(weights).max() <= np.finfo(np.float16).max))

    def proto(self, input_name: str, shape: Sequence[int], outputs: Sequence[str]) -> bytes:
        # Spaces, commas, colons and quotes have meanings here, and ONNX's names may hold any of them.
        names = {input_name: "input"} | {name: name for name in (*outputs, *self._constants)}
        lines: list[Iterable[object]] = []
        for number, (kind, inputs, output, settings) in enumerate(self._layers):
            names.setdefault(output, f"_{number}")
            lines.append([kind, _layer_name(number), len(inputs), 1, *map(names.get, (*inputs, output)), *settings])
        lines[:0] = [1, len(names), 1, _MAGIC], ["input", len(shape), *shape, _FLOAT], names.values(), outputs
        lines.insert(4, [len(self._layers)])
        return "".join(f'"{" ".join(map(str, line))} ,"\n' for line in lines).encode()

    def model(self) -> bytes:
        constants = [text(name) + stored for name, stored in self._constants.items()]
        return b"".join(
            part for parts in (self._weights, constants) for part in (integer(_MAGIC), integer(len(parts)), *parts)
        )

    def _named(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        name = f"constant{len(self._constants)}"
        self._constants[name] = tensor(value)
        return name


def tensor(values: NDArray[Any], half: bool = False) -> bytes:
    data = values.astype("<f2" if half else "<f4").tobytes()
    return b"".join([*map(integer, (_MAGIC, _HALF if half else _FLOAT, len(data), values.ndim, *values.shape)), data])


def integer(value: int) -> bytes:
    return struct.pack("<I", value)


def text(value: str) -> bytes:
    return integer(len(value)) + value.encode()


def _layer_name(number: int) -> str:
    return f"layer{number}"
