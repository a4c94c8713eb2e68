"""What the Data page offers for each kind of label and of input. A task that reuses a kind needs nothing here."""

from dataclasses import dataclass
from typing import Literal

from lenscast.labels.outlines import ShapeKind
from lenscast.labels.task_spec import InputKind, LabelKind
from lenscast.project import Project

Scope = Literal["sample", "object"]
ToolName = Literal["pointer", "outline", "box", "rotated", "polygon", "keypoints", "brush", "eraser"]
"""Each names an icon too."""


@dataclass(frozen=True, kw_only=True)
class LabelEditing:
    """How one kind of label is edited."""

    first_step: str = ""  # shown while no sample has a label
    classes: Scope | None = None  # what a class is assigned to; a brush stroke counts as an object
    toggles: bool = False  # a sample has any number of classes, and a class's key adds or removes it
    text: Scope | None = None  # what a text is typed for
    tools: tuple[ToolName, ...] = ()  # the first is the default
    outline: ShapeKind = "box"  # the object that the outline tool makes, where it does not fill a mask
    rotates: bool = False  # every object is a rotated box
    paints_mask: bool = False  # the image has one mask; otherwise the brush paints an object's own
    default_class: str = ""  # of new objects while the project has no class; without one, the user is asked
    shows_mask: bool = False  # one that was imported with a class, and that no tool changes
    ignore_title: str = "Crowd: ignore in scoring"  # of the check box that sets an object's `ignore`

    @property
    def marks_image(self) -> bool:
        """Whether labels are drawn over the image."""
        return bool(self.tools) or self.shows_mask

    @property
    def draws_objects(self) -> bool:
        return bool(self.tools) and not self.paints_mask


_EDITING = {
    LabelKind.CLASS: LabelEditing(
        first_step="Add a class, select images and press its key. For boxes or masks, change the task.",
        classes="sample",
    ),
    LabelKind.LABELS: LabelEditing(
        first_step="Add a class, select images and press its key to add or remove it. “None of them” is a label too.",
        classes="sample",
        toggles=True,
    ),
    LabelKind.BOXES: LabelEditing(
        first_step="Open an image and draw boxes, or press O and click each object. K adds keypoints (pose).",
        classes="object",
        tools=("pointer", "outline", "box", "polygon", "keypoints"),
    ),
    LabelKind.ROTATED_BOXES: LabelEditing(
        first_step="Open an image, press W and drag along each object, or press O and click it.",
        classes="object",
        tools=("pointer", "outline", "rotated", "box", "polygon"),
        outline="polygon",
        rotates=True,
    ),
    LabelKind.INSTANCES: LabelEditing(
        first_step="Open an image, press O and click each object, or draw a polygon around it.",
        classes="object",
        tools=("pointer", "outline", "polygon", "brush", "eraser"),
        outline="polygon",
    ),
    LabelKind.MASK: LabelEditing(
        first_step="Open an image and paint with the brush, or press O and click each object.",
        classes="object",
        tools=("brush", "eraser", "outline", "polygon", "pointer"),
        paints_mask=True,
        outline="polygon",
    ),
    LabelKind.TEXT_LINES: LabelEditing(
        first_step="Press Suggest to have the text found and read, and correct it.",
        text="object",
        tools=("pointer", "outline", "box", "polygon"),
        outline="rotated box",
        default_class="text",
        ignore_title="Unreadable",
    ),
    LabelKind.TEXT: LabelEditing(
        first_step="Press Suggest to have them read, or select one, press F2 and type.", text="sample"
    ),
    LabelKind.VALUE: LabelEditing(),
}
_GOOD_OR_BAD = LabelEditing(
    first_step="Select the good images, press L and call them “good”. Bad ones are needed only to measure the model.",
    classes="sample",
    shows_mask=True,
)


def label_editing(project: Project) -> LabelEditing:
    return _GOOD_OR_BAD if project.spec.good_only else _EDITING[project.spec.label]


def is_tabular(project: Project) -> bool:
    return project.spec.input == InputKind.TABLE


def sample_noun(project: Project) -> str:
    return "row" if is_tabular(project) else "image"
