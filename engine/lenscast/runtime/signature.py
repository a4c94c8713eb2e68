"""The signature says what a model takes and gives. A run and each bundle made from it hold the same one."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from lenscast.core.errors import LenscastError
from lenscast.core.images import ImageError, ImageSource, read_image, resize
from lenscast.core.intensity_range import Intensity
from lenscast.labels.task_spec import TASKS, AnswerKind, LabelKind, first_task_with
from lenscast.runtime.decoders.base import Decoder
from lenscast.runtime.decoders.tiles import InputLayout, Prepared, Region, Size, Window, roi_window
from lenscast.runtime.decoders.verdict import VerdictRules
from lenscast.runtime.tables.inputs import Familiar, TableInput

PADDING = 114  # the grey around an image that does not fill the input
_MAX_LINE_ASPECT = 1000
_DECODERS = {
    AnswerKind.CLASS: "lenscast.runtime.decoders.classify:ClassDecoder",
    AnswerKind.LABELS: "lenscast.runtime.decoders.multi_label:LabelsDecoder",
    AnswerKind.OBJECTS: "lenscast.runtime.decoders.detect:BoxDecoder",
    AnswerKind.ROTATED_OBJECTS: "lenscast.runtime.decoders.rotated:RotatedDecoder",
    AnswerKind.INSTANCES: "lenscast.runtime.decoders.instances:InstanceDecoder",
    AnswerKind.MASK: "lenscast.runtime.decoders.segment:MaskDecoder",
    AnswerKind.LINES: "lenscast.runtime.decoders.text_detect:LineDecoder",
    AnswerKind.TEXT: "lenscast.runtime.decoders.text_recognize:TextDecoder",
    AnswerKind.VALUE: "lenscast.runtime.decoders.regress:ValueDecoder",
}


class Tiles(BaseModel):
    side: int = Field(ge=1)  # in the image's own pixels
    overlap: float = Field(ge=0, lt=1)  # the smallest fraction of a side that neighbours have in common


class Padding(BaseModel):
    """A window of another shape than `aspect` lies in the middle of the input, with grey around it.

    Every window is then stretched alike, so a difference in proportions is never lost.
    """

    aspect: float = Field(gt=0)  # the width over the height of a window that fills the input
    multiple: int = Field(1, ge=1)  # pixels; a dense model's padding is whole cells of its outputs


class LongLines(BaseModel):
    """A line of text that is too long for the input is read in overlapping windows. Both are aspect ratios."""

    beyond: float = Field(gt=0)
    aspect: float = Field(gt=0)  # of each window


class ImageInput(BaseModel):
    """Each window of the upright RGB image is resized, and given as (pixel / 255 - mean) / std, channels first."""

    kind: Literal["image"] = "image"
    width: int = Field(ge=1)
    height: int = Field(ge=1)
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    intensity: Intensity | None = None  # the 16-bit values that become 0 and 255
    fit: Literal["stretch", "line"] = "stretch"  # a line keeps its shape if it fits, and zeros follow on its right
    region: Region | None = None
    tiles: Tiles | None = None
    padding: Padding | None = None
    long_lines: LongLines | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return 3, self.height, self.width

    @property
    def layout(self) -> InputLayout:
        return InputLayout.from_json(self.model_dump())

    def windows(self, size: Size) -> list[Window]:
        layout = self.layout
        if layout.long_lines:
            check_line_aspect(roi_window(self.region, *size))
        return layout.windows(size)

    def place(self, window: Window) -> Window:
        return self.layout.place(window)

    def fitted_width(self, width: float, height: float) -> int:
        """Tells how much of the input's width a window of this shape takes."""
        if self.fit == "stretch":
            return self.width
        return min(max(round(self.height * width / height), self.height // 2), self.width)

    def pixels(self, image: NDArray[np.uint8], window: Window) -> NDArray[np.uint8]:
        part = image[window.top : window.bottom, window.left : window.right]
        if self.padding:
            place, padded = self.place(window), np.full((self.height, self.width, 3), PADDING, np.uint8)
            padded[place.top : place.bottom, place.left : place.right] = resize(part, place.width, place.height)
            return padded
        return resize(part, self.fitted_width(window.width, window.height), self.height)

    def prepare(self, source: ImageSource) -> Prepared:
        image = read_image(source, self.intensity)
        size = image.shape[1], image.shape[0]
        if self.layout.long_lines and isinstance(source, str | PathLike):
            check_line_aspect(roi_window(self.region, *size), source)
        return Prepared(self.normalised([self.pixels(image, window) for window in self.windows(size)]), size)

    def normalised(self, images: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        levels = np.arange(256, dtype=np.float32) / 255
        tables = (levels - np.array(self.mean, np.float32)[:, None]) / np.array(self.std, np.float32)[:, None]
        rows = np.zeros((len(images), *self.shape), np.float32)
        for row, pixels in zip(rows, images, strict=True):
            for plane, values, table in zip(row, cv2.split(pixels), tables, strict=True):
                cv2.LUT(values, table, plane[:, : pixels.shape[1]])
        return rows


def check_line_aspect(line: Window, name: object = "The image") -> None:
    if line.width > _MAX_LINE_ASPECT * line.height:
        raise ImageError(name, f"its line of text is over {_MAX_LINE_ASPECT:,} times as wide as it is high")


class Details(BaseModel, Mapping[str, Any]):
    """What a head and its decoder need besides the classes. A task from elsewhere may add keys of its own.

    It is also a mapping with the keys that `bundle.json` has, which is how users read it from a bundle's manifest.
    """

    model_config = ConfigDict(extra="allow")

    inspects: bool = False  # the user has chosen a threshold by which images pass or are rejected
    good: str | None = None  # the class of the images that pass
    rules: VerdictRules = VerdictRules()
    label_thresholds: dict[str, float] = {}  # of a multi-label model, as training chose them
    points: list[str] = []  # the names of an object's keypoints
    skeleton: list[list[int]] = []  # pairs of keypoints that are drawn joined, counted from 0
    sigmas: list[float] = []  # each keypoint's tolerance in OKS, as COCO defines it
    all_points_visible: bool = False  # the labels call no keypoint visible, so their 1 does not mean hidden
    background: str | int | None = None  # the name or index of the first class, if that is the background
    unpainted: Literal["ignored"] | None = None  # otherwise, unlabelled pixels belong to the first class
    alphabet: list[str] = []
    right_to_left: bool = False
    pattern: str | None = None  # a regular expression that every text matches
    match_case: bool = False
    target: str = ""  # a table's target column, which the network gives standardised
    target_mean: float = 0
    target_std: float = 1

    @model_serializer(mode="wrap")
    def _only_given_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key in self.model_fields_set}

    def __getitem__(self, key: str) -> Any:
        return self.model_dump()[key]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(self.model_dump())

    def __len__(self) -> int:
        return len(self.model_dump())

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) if isinstance(other, Details) else self.model_dump() == other

    def with_inspection(self, good: str | None, rules: VerdictRules | None = None) -> "Details":
        given = {key: value for key, value in {"good": good, "rules": rules}.items() if value}
        return self.model_copy(update={"inspects": True} | given)

    def without_inspection(self) -> "Details":
        return Details(**{key: value for key, value in self.items() if key not in ("inspects", "good", "rules")})


class Signature(BaseModel):
    task: str
    head_version: int = Field(1, ge=1)
    classes: list[str] = []  # in the order of the model's outputs
    input: Annotated[ImageInput | TableInput, Field(discriminator="kind")]
    thresholds: dict[str, float] = {}
    details: Details = Details()
    familiar: Familiar | None = None  # None if the model's answers do not say whether its input was unfamiliar

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        """In release 0.1.0, a multi-label model was a classifier with this detail. It gave no verdicts."""
        details = stored.get("details") if isinstance(stored, dict) else None
        if not (isinstance(details, dict) and details.get("multi_label")):
            return stored
        kept = {key: value for key, value in details.items() if key not in ("multi_label", "inspects")}
        return stored | {"task": first_task_with(LabelKind.LABELS), "head_version": 1, "details": kept}

    def check_head_version(self) -> None:
        newest = TASKS[self.task].head_version
        if self.head_version > newest:
            raise LenscastError(
                f"This model was made by a newer release of Lenscast: its {self.task} head has version "
                f"{self.head_version}, and this release reads up to version {newest}. Update Lenscast to use it."
            )


def decoder_for(signature: Signature) -> Decoder:
    """Builds the task's own decoder if it has one, and otherwise that of its kind of answer."""
    signature.check_head_version()
    spec = TASKS[signature.task]
    return resolve_name(spec.decoder_class or _DECODERS[spec.answer]).from_json(signature.model_dump())
