"""ONNX spells GELU with the error function, which TNN lacks on ARM, where it has GELU itself."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from lenscast.cast.targets.tnn.node import Node, Value


def with_gelu(nodes: list[Node]) -> list[Node]:
    """Each (erf(x / √2) + 1) * x * 0.5 as one node."""
    readers = defaultdict(list)
    for node in nodes:
        for name in node.inputs:
            if isinstance(name, str):
                readers[name].append(node)
    kept = []
    absorbed: set[int] = set()
    for node in nodes:
        chain = [node]
        while len(chain) < 5 and len(following := readers[chain[-1].output]) == 1:
            chain += following
        if _spells_gelu(chain):
            absorbed.update(map(id, chain))
            kept.append(replace(node, kind="Gelu", inputs=[node.source], outputs=chain[-1].outputs))
        elif id(node) not in absorbed:
            kept.append(node)
    return kept


def _spells_gelu(chain: list[Node]) -> bool:
    if [node.kind for node in chain] != ["Div", "Erf", "Add", "Mul", "Mul"]:
        return False
    divide, _, add, gate, halve = chain
    gated = str(divide.source) in map(str, gate.inputs)
    return gated and _is(divide.inputs[1], math.sqrt(2)) and _is(add.inputs[1], 1) and _is(halve.inputs[1], 0.5)


def _is(value: Value, number: float) -> bool:
    return not isinstance(value, str) and value.size == 1 and bool(np.allclose(value, number))
