"""What a perfect network would give, and networks without weights that find drawn things by their colour."""

from types import SimpleNamespace

import cv2
import numpy as np

from lenscast.labels import rle
from lenscast.runtime.decoders.outputs import OUTPUT
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.model import Model
from lenscast.runtime.signature import ImageInput, Signature
from support.drawing import COLOURS


def signature_of(task, size=(96, 64), classes=tuple(COLOURS), details=None, **input_settings):
    spec = ImageInput(width=size[0], height=size[1], mean=(0, 0, 0), std=(1, 1, 1), **input_settings)
    if task == "segment" and details is None:
        classes, details = ("background", *classes), {"background": "background"}
    return Signature(task=task, classes=list(classes), input=spec, thresholds={"score": 0.5}, details=details or {})


def backend_of(function):
    """A backend whose only output is what `function` makes of a batch."""
    return SimpleNamespace(run=lambda batch: {OUTPUT: function(batch)}, provider="NumPy")


class SingleOutput:
    """A signature's decoder and evaluator, for plain arrays of the main output."""

    def __init__(self, signature):
        self._evaluator = evaluator_for(signature)

    def __getattr__(self, name):
        return getattr(self._evaluator, name)

    def answers(self, rows, sizes, threshold=None):
        return self.decoder.answers({OUTPUT: rows}, sizes, threshold)

    def evaluate(self, records, rows):
        return self._evaluator.evaluate(records, ({OUTPUT: row[None]} for row in rows))

    def agree(self, first, second):
        return self._evaluator.agree({OUTPUT: first}, {OUTPUT: second})


def detector_row(objects, size, classes=2, landmarks=0):
    """Each object is a box in pixels of the input, a class, a score, and its landmarks if there are any."""
    row = np.zeros((5 + classes + 2 * landmarks, size[1] // 8, size[0] // 8), np.float32)
    row[0] = -20
    for box, label, score, *points in objects:
        left, top, right, bottom = np.array(box) / 8
        x, y = int((left + right) / 2) + 0.5, int((top + bottom) / 2) + 0.5
        offsets = (np.reshape(points, (-1, 2)) / 8 - (x, y)) / (right - left, bottom - top)
        reach = np.log1p([x - left, y - top, right - x, bottom - y])
        row[:, int(y), int(x)] = [np.log(score / (1 - score)), *30 * np.eye(classes)[label], *reach, *offsets.ravel()]
    return row


def _with_centres(objects, size, name, planes):
    """Each object is a box, a class, a score, and a function from its centre cell to the values in `name`."""
    row = detector_row([each[:3] for each in objects], size)
    extra = np.zeros((planes, *row.shape[1:]), np.float32)
    for box, _, _, values in objects:
        x, y = (np.add(box[:2], box[2:]) / 16).astype(int)
        extra[:, y, x] = values(np.array([x, y]) + 0.5)
    return {OUTPUT: row[None], name: extra[None]}


def keypoint_outputs(objects, size, count):
    """Each object is a box, a class, a score and its points. No map of points has a peak."""

    def estimates(box, points):
        sides = np.subtract(box[2:], box[:2])
        return lambda cell: np.column_stack([(np.round(points, 2) - 8 * cell) / sides, np.full(count, 4)]).ravel()

    outputs = _with_centres([(*each[:3], estimates(each[0], each[3])) for each in objects], size, "points", 3 * count)
    return outputs | {"point_maps": np.full_like(outputs["points"], -20)}


def rotated_outputs(objects, size):
    """Each object is a `RotatedBox`, a class and a score."""

    def planes(box):
        turn, ratio = np.exp(2j * np.radians(box.angle)), np.log(box.width / box.height) / 2
        shape = [
            np.log(box.width * box.height / 64) / 2,
            ratio * turn.real,
            ratio * turn.imag,
            (turn**2).real,
            (turn**2).imag,
        ]
        return lambda cell: [*np.divide(box[:2], 8) - cell, *shape]

    return _with_centres(
        [(box.shape("", *size).box, *rest, planes(box)) for box, *rest in objects], size, "rectangles", 7
    )


def instance_outputs(objects, size):
    """Each of up to eight objects is a mask, a class and a score. Each has a prototype of its own."""
    pixels, kernels = np.zeros((1, 11, size[1] // 4, size[0] // 4), np.float32), np.eye(15)[7:]
    pixels[0, 0] = 20
    for plane, (mask, _, _) in zip(pixels[0, 3:], objects, strict=False):
        cover = cv2.resize(mask.astype(np.float32), plane.shape[::-1], interpolation=cv2.INTER_AREA).clip(1e-4, 0.9999)
        plane[:] = np.log(cover / (1 - cover))
    centred = [(rle.bounds(mask), *rest, lambda cell, n=n: kernels[n]) for n, (mask, *rest) in enumerate(objects)]
    return _with_centres(centred, size, "kernels", 15) | {"pixels": pixels}


def colour_model(task, **settings):
    """It finds what `draw_boxes` and `draw_masks` draw, and only sees as much of each as a window shows."""

    def backend(batch):
        return np.stack([(_boxes if task == "detect" else _logits)(planes) for planes in batch])

    return Model(signature_of(task, **settings), backend_of(backend))


def _redness_and_blueness(planes):
    return planes[0] - planes[2] - 0.35, planes[2] - planes[0] - 0.35


def _logits(planes):
    maps = 20 * np.stack([np.zeros_like(planes[0]), *_redness_and_blueness(planes)])
    return maps.reshape(3, maps.shape[1] // 2, 2, -1, 2).mean((2, 4))


def _boxes(planes):
    objects = [
        ([x, y, x + width, y + height], label, 0.9)
        for label, plane in enumerate(_redness_and_blueness(planes))
        for x, y, width, height, _ in cv2.connectedComponentsWithStats((plane > 0).view(np.uint8))[2][1:]
    ]
    return detector_row(objects, planes.shape[:0:-1])
