"""Bundles whose networks are a few ONNX nodes that follow colours, so that no test of an example has to train."""

import json
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from packaging.requirements import Requirement
from PIL import Image, ImageDraw

from lenscast.cast.bundle_files.filling import fill
from lenscast.cast.result import Exported
from lenscast.runtime.bundle import Manifest, checksum
from lenscast.runtime.signature import ImageInput
from lenscast.runtime.tables.inputs import TableInput

NAMES = ['a "b" \\n <script>alert(1)</script>', "ü??/ {{ 7 * 7 }} */ %s 名"]
"""Class names that would do harm if they were taken for code."""

_RED, _BLUE, _NONE = np.array([4.0, 0, -4]), np.array([-4.0, 0, 4]), np.zeros(3)
_REGION, _TILES = {"region": (0.1, 0.05, 0.97, 0.9)}, {"tiles": {"side": 120, "overlap": 0.3}}
_PADDED = {"padding": {"aspect": 1.3, "multiple": 8}}
_OTHER_OUTPUTS = {  # by the first word of a kind: each output's cell, weights and biases
    "keypoints": {
        "spreads": (8, [_RED / 9] * 4, [-1] * 4),
        "points": (8, [_RED / 90] * 3, [0.1, -0.2, 3]),
        "point_maps": (8, [_RED, _RED / 40, _NONE], [-3, 0, 0.2]),
    },
    "rotated": {"rectangles": (8, [_RED / 90] * 7, [0.1, -0.1, 0.8, 0.3, 0.3, 0, 1])},
    "instances": {
        "spreads": (8, [_RED / 9] * 4, [-1] * 4),
        "kernels": (8, [_RED / 90] * 8, [0, 0, 0, -0.1, -0.1, 0, -0.1, 1]),
        "pixels": (4, [_NONE] * 3 + [np.array([0, -3, 0])], [6, 0.1, 0, -2]),
    },
}
_BACKGROUND = {"classes": ["background", *NAMES], "details": {"background": "background", "inspects": True}}
_REVIEW = {"review_from": 0.01}
_RULES = {"review_from": 0.3, "class_thresholds": {NAMES[0]: 1}, "class_min_areas": {NAMES[1]: 5000}}
_LETTERS = {"alphabet": ["R", '"', "é"], "right_to_left": False}
KINDS = {  # the task, settings of its input, and the rest of its signature
    "classify": ("classify", _REGION, {}),
    "multi-label": ("classify", {}, {"details": {"multi_label": True}, "thresholds": {"score": 0.01}}),
    "labels": ("multi-label", {}, {"head_version": 2, "details": {"label_thresholds": {NAMES[0]: 0, NAMES[1]: 1}}}),
    "labels inspect": (
        "multi-label",
        {},
        {
            "head_version": 2,
            "details": {"inspects": True, "rules": {"good_labels": NAMES[:1]}},
            "thresholds": {"score": 0.01},
        },
    ),
    "inspect": ("classify", {}, {"details": {"inspects": True, "good": NAMES[0]}, "thresholds": {"score": 0.2}}),
    "inspect rules": (
        "classify",
        {},
        {"details": {"inspects": True, "good": NAMES[0], "rules": _REVIEW}, "thresholds": {"score": 1}},
    ),
    "regress": ("regress", {}, {"classes": [], "details": {"target": "y", "target_mean": 5, "target_std": 2}}),
    "detect": ("detect", _REGION, {"details": {"points": ["eye"], "inspects": True}}),
    "detect rules": ("detect", {}, {"details": {"inspects": True, "rules": _RULES}}),
    "detect tiles": ("detect", _TILES, {"details": {"points": ["eye"]}}),
    "keypoints": ("detect", _PADDED, {"head_version": 2, "details": {"points": ["eye"]}}),
    "rotated": ("rotated-detect", _REGION, {"details": {"inspects": True}}),
    "rotated tiles": ("rotated-detect", _TILES, {}),
    "instances": ("instance-segment", _PADDED, {"details": {"inspects": True}}),
    "instances tiles": ("instance-segment", _TILES, {}),
    "segment": ("segment", _REGION, {"classes": ["sky", *NAMES], "thresholds": {}}),
    "segment tiles": ("segment", _REGION | _TILES, _BACKGROUND | {"thresholds": {"score": 0.9}}),
    "segment rules": ("segment", {}, _BACKGROUND | {"details": _BACKGROUND["details"] | {"rules": _RULES}}),
    "anomaly": ("anomaly", _REGION | _TILES, {"details": {"inspects": True}}),
    "text-detect": ("text-detect", _REGION, {"classes": []}),
    "text-detect tiles": ("text-detect", _TILES, {"classes": []}),
    "text": ("text-recognize", {"fit": "line", "width": 128}, {"classes": [], "details": _LETTERS}),
    "pattern": ("text-recognize", {"fit": "line"}, {"classes": [], "details": _LETTERS | {"pattern": '"[Ré]{2,3}'}}),
    "classify padded": ("classify", _REGION | {"padding": {"aspect": 0.8}}, {}),
    "detect padded": ("detect", {"padding": {"aspect": 1.3, "multiple": 8}}, {}),
    "segment padded": ("segment", {"padding": {"aspect": 2.6, "multiple": 8}}, _BACKGROUND),
    "text-detect padded": ("text-detect", {"padding": {"aspect": 1.3, "multiple": 8}}, {"classes": []}),
    "long line": ("text-recognize", {"fit": "line", "width": 48}, {"classes": [], "details": _LETTERS}),
    "hebrew": ("text-recognize", {}, {"classes": [], "details": {"alphabet": [*"אבג"], "right_to_left": True}}),
}
ROW = {NAMES[0]: 3.5, "blank": None, NAMES[1]: "ELY"}


def small_bundle(folder, kind="classify", cases=(), **changes):
    task, seeing, rest = KINDS[kind]
    spec = ImageInput(**{"width": 96, "height": 64, "mean": (0.4, 0.5, 0.4), "std": (0.5, 0.2, 0.5)} | seeing)
    if task == "regress":
        scale = {"mean": 2, "std": 4}
        spec = TableInput(numbers={NAMES[0]: scale, "blank": scale}, categories={NAMES[1]: ["bath", "ely"]})
    folder.mkdir(parents=True)
    others = _OTHER_OUTPUTS.get(kind.split()[0], {})
    onnx.save(_network("classify" if task == "multi-label" else task, spec.shape, others), folder / "model.onnx")
    result = Exported(target="onnx", precision="fp32", path="", run=NAMES[0], status="verified", message=NAMES[0])
    settings = {"task": task, "input": spec, "classes": NAMES, "thresholds": {"score": 0.5}, "target": "onnx"}
    manifest = Manifest(
        **settings | {"verification": result.model_dump(exclude={"path"})} | rest | changes,
        precision="fp32",
        model="model.onnx",
        checksums={"model.onnx": checksum(folder / "model.onnx")},
    )
    fill(folder, manifest, cases)
    return folder


def scene():
    """Red and blue blobs, one of them across the middle, where tiles meet."""
    picture = Image.new("RGB", (260, 150), (100, 120, 100))
    pen = ImageDraw.Draw(picture)
    for box, colour in (((40, 20, 75, 42), "red"), ((95, 70, 140, 96), "blue"), ((190, 100, 228, 124), "#e02010")):
        pen.ellipse(box, colour)
    return picture


def save_turned(picture, path, **options):
    """As a phone held on its side stores it."""
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif, **options)
    return path


def only(folder, *modules):
    """A function that runs Python where nothing can be imported but these, and the packages that they require."""
    wanted, linked = [name for module in modules for name in metadata.packages_distributions()[module]], set()
    while wanted:
        package = metadata.distribution(wanted.pop())
        if package.name not in linked:
            linked.add(package.name)
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (folder / top).is_symlink():
                    (folder / top).symlink_to(package.locate_file(top))
            needs = map(Requirement, package.requires or ())
            wanted += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]

    def python(*arguments, cwd=folder.parent):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        return subprocess.run(
            [sys.executable, "-S", *arguments], capture_output=True, text=True, env=environment, cwd=cwd
        )

    return python


def printed(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def arguments_for(kind, picture):
    return [f"{name}={value or ''}" for name, value in ROW.items()] if kind == "regress" else [picture]


def assert_alike(found, expected, pixels=0.02, place=""):
    """All that `found` says, `expected` says too."""
    if place == "mask":
        with Image.open(Path(found)) as mask:
            assert len(np.unique(expected)) > 2 and (np.array(mask) != expected).mean() < 1e-3
    elif place == "heat":
        with Image.open(Path(found)) as heat:
            assert len(np.unique(expected)) > 2 and np.abs(np.array(heat, int) - expected).mean() < 0.5
    elif place == "reason":  # its scores and areas are rounded, and may fall either way
        assert re.sub(r"[\d.]+", "", found) == re.sub(r"[\d.]+", "", expected)
    elif isinstance(found, dict):
        for key in found.keys() - {"file"}:
            assert_alike(found[key], expected[key], pixels, place if place in ("areas", "scores") else key)
    elif isinstance(found, list):
        assert len(found) == len(expected) > 0, place
        for one, other in zip(found, expected, strict=True):
            assert_alike(one, other, pixels, place)
    elif isinstance(found, str | bool | None):
        assert found == expected != "", place
    else:
        assert abs(found - expected) <= {"score": 2e-3, "scores": 2e-3, "value": 1e-4, "areas": 20}.get(
            place, pixels
        ), place


def _network(task, shape, others):
    task = "detect" if others else task
    if task == "regress":
        nodes, constants = [helper.make_node("MatMul", ["input", "w"], ["output"])], {"w": [[1], [2], [3], [4]]}
    else:
        cell, weights, bias = {
            "classify": (shape[1:], [20 * _RED, 20 * _BLUE], [0, 0]),
            "detect": ((8, 8), [_NONE, _RED, _BLUE, *[_RED / 90] * 6], [-4, 0, 0, 1, 0.9, 1, 0.9, 0.1, -0.2]),
            "segment": ((2, 2), [_NONE, _RED, _BLUE], [3, 0, 0]),
            "anomaly": ((8, 8), [_RED / 3], [0.3]),
            "text-detect": ((2, 2), [_NONE, _NONE], [-3, 0]),
            "text-recognize": ((shape[1], 4), [_NONE, 4 * _RED, 4 * _BLUE, 3 * _RED], [1, 0, 0, -0.1]),
        }[task]
        if others:
            weights, bias = weights[:7], bias[:7]
        weights, colourful = np.array(weights), np.zeros((len(weights), 3))
        if "detect" in task:  # anything that lacks green
            colourful[0, 1] = -3
        constants = {"w": (weights + colourful)[..., None, None], "b": bias}
        nodes = [
            helper.make_node("AveragePool", ["input"], ["cells"], kernel_shape=cell, strides=cell),
            helper.make_node("Conv", ["cells", "w", "b"], ["maps"]),
            helper.make_node("Flatten" if task == "classify" else "Identity", ["maps"], ["output"]),
        ]
        if task == "text-recognize":
            nodes[-1] = helper.make_node("ReduceMax", ["maps"], ["output"], axes=[2], keepdims=0)
    for name, (side, weights, bias) in others.items():
        constants |= {f"{name} w": np.array(weights)[..., None, None], f"{name} b": bias}
        nodes += [
            helper.make_node("AveragePool", ["input"], [f"{name} cells"], kernel_shape=[side] * 2, strides=[side] * 2),
            helper.make_node("Conv", [f"{name} cells", f"{name} w", f"{name} b"], [name]),
        ]
    graph = helper.make_graph(
        nodes,
        task,
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, [2 if task == "segment" else "batch", *shape])],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in ("output", *others)],
        [numpy_helper.from_array(np.array(values, np.float32), name) for name, values in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
