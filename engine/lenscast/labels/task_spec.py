"""What differs between tasks, told without torch. Other code asks for a task's kinds, and never for its name."""

from dataclasses import dataclass
from enum import StrEnum
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from lenscast.core.registry import Registry

if TYPE_CHECKING:
    from lenscast.config import Config
    from lenscast.models.task import Task


class InputKind(StrEnum):
    IMAGE = "image"
    TEXT_LINE = "text line"  # an image of one line of text, of any width
    TABLE = "table"  # a row of one


class LabelKind(StrEnum):
    CLASS = "class"  # of the whole image
    LABELS = "labels"  # a set of classes for the whole image, which may be empty
    BOXES = "boxes"  # with a class each, and perhaps keypoints
    ROTATED_BOXES = "rotated boxes"  # with a class each; see `labels/rotated.py`
    INSTANCES = "instances"  # objects with a class and a mask each, from polygons or run lengths; they may overlap
    MASK = "mask"  # a class for each pixel, painted or from polygons
    TEXT_LINES = "text lines"  # polygons, each perhaps with its text
    TEXT = "text"  # of the whole image
    VALUE = "value"  # a number in the target column

    @property
    def has_objects(self) -> bool:
        """Whether it is a list of objects, each with a class that the user names."""
        return self in (LabelKind.BOXES, LabelKind.ROTATED_BOXES, LabelKind.INSTANCES)


class AnswerKind(StrEnum):
    CLASS = "class"
    LABELS = "labels"  # any number of classes
    OBJECTS = "objects"
    ROTATED_OBJECTS = "rotated_objects"  # objects, each also with four corners and an angle
    INSTANCES = "instances"  # objects, each also with its outlines and its area
    MASK = "mask"
    LINES = "lines"
    TEXT = "text"
    VALUE = "value"
    ANOMALY = "anomaly"  # a score, a heat map and regions

    @property
    def has_objects(self) -> bool:
        """Whether it is an `ObjectsAnswer`."""
        return self in (AnswerKind.OBJECTS, AnswerKind.ROTATED_OBJECTS, AnswerKind.INSTANCES)


class RecipeKind(StrEnum):
    LINEAR_PROBE = "linear probe"  # the head is fitted on pooled frozen features, and then the network is fine-tuned
    CACHED_MAPS = "cached maps"  # the head is trained on cached feature maps, and then the network is fine-tuned
    END_TO_END = "end to end"  # the backbone and the head are trained together from the first step
    MEMORY = "memory"  # frozen features of good pictures are stored, and no gradient step is taken


_TEACHER = "core.teacher", "core.teacher_weight", "core.teacher_control"
_TILES = "datasets.tile", "datasets.tile_overlap"
_READING = "datasets.rendered", "datasets.fonts", "datasets.pattern", "datasets.match_case"
_IMAGE_SETTINGS = frozenset(
    {
        *("core.image_size", "aug.chain"),
        *("datasets.intensity", "datasets.region", "datasets.memory_cache_mb", "datasets.disk_cache_mb"),
        *("backbones.name", "backbones.pretrained", "backbones.weights", "backbones.trainable"),
    }
)
_STEP_SETTINGS = frozenset(
    {
        *("core.epoch_num", "core.train_batch_size", "core.nominal_batch_factor", "core.shuffle", "core.optimizer"),
        *("core.schedule", "core.lr", "core.warmup", "core.layer_decay", "core.weight_decay", "core.clip_grad"),
        *("core.ema", "core.ema_decay", "core.patience", "core.qat", "core.log_every", "core.save_num"),
        *("core.save_seconds", "core.checkpoint_suffix", "aug.chain", "backbones.trainable"),
    }
)


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    title: str
    input: InputKind = InputKind.IMAGE
    label: LabelKind
    answer: AnswerKind
    recipe: RecipeKind
    task_class: str  # 'module:class' of its `Task`, which may load torch
    decoder_class: str = ""  # of its own `Decoder`, which must not; by default, that of its kind of answer
    evaluator_class: str = ""  # of its own `Evaluator`; by default, that of its kinds of label and answer
    head_version: int = 1  # of the heads that it builds now; a stored model records its own
    default_chain: str = ""
    settings: tuple[str, ...] = ()  # those that it reads and other tasks may not

    @property
    def good_only(self) -> bool:
        """Whether it learns from good pictures alone. Bad ones only measure it."""
        return self.answer == AnswerKind.ANOMALY

    def task(self, config: "Config", classes: list[str]) -> "Task":
        return resolve_name(self.task_class)(config, classes, self)

    def reads(self, setting: str) -> bool:
        """Whether a setting, such as 'datasets.tile', has any effect on this task."""
        if setting in _STEP_SETTINGS and self.recipe == RecipeKind.MEMORY:
            return False
        if setting in _IMAGE_SETTINGS:
            return self.input != InputKind.TABLE
        return setting in self.settings or not any(setting in TASKS[name].settings for name in TASKS)


TASKS: Registry[TaskSpec] = Registry(
    "task",
    {
        "classify": TaskSpec(
            title="Classification",
            label=LabelKind.CLASS,
            answer=AnswerKind.CLASS,
            recipe=RecipeKind.LINEAR_PROBE,
            task_class="lenscast.tasks.classify:Classify",
            default_chain="ResizedCrop(min_area=0.35) => Flip@0.5 => Rotate(degrees=10) => ColorJitter",
            settings=(
                *_TEACHER,
                "core.temperature",
                "datasets.balance",
                "loss.name",
                "loss.label_smoothing",
                "loss.gamma",
                "loss.margin",
            ),
        ),
        "detect": TaskSpec(
            title="Object detection",
            label=LabelKind.BOXES,
            answer=AnswerKind.OBJECTS,
            recipe=RecipeKind.CACHED_MAPS,
            task_class="lenscast.tasks.detect:Detect",
            head_version=2,
            default_chain="Affine(degrees=0, scale=0.25, shear=0, translate=0.1, fill=grey) => Flip@0.5 => ColorJitter",
            settings=(*_TILES, "datasets.balance"),
        ),
        "segment": TaskSpec(
            title="Segmentation",
            label=LabelKind.MASK,
            answer=AnswerKind.MASK,
            recipe=RecipeKind.CACHED_MAPS,
            task_class="lenscast.tasks.segment:Segment",
            head_version=2,
            default_chain="Affine(degrees=5, scale=0.2, shear=0, translate=0.1) => Flip@0.5 => ColorJitter",
            settings=(*_TILES, "datasets.balance", "datasets.ignore_classes", "loss.name", "loss.gamma"),
        ),
        "text-detect": TaskSpec(
            title="Text detection",
            label=LabelKind.TEXT_LINES,
            answer=AnswerKind.LINES,
            recipe=RecipeKind.END_TO_END,
            task_class="lenscast.tasks.text_detect:TextDetect",
            default_chain="Affine(degrees=8, scale=0.25, shear=5, translate=0) => ColorJitter",
            settings=(*_TILES, "datasets.read_text", *_READING),
            head_version=2,
        ),
        "text-recognize": TaskSpec(
            title="Text recognition",
            input=InputKind.TEXT_LINE,
            label=LabelKind.TEXT,
            answer=AnswerKind.TEXT,
            recipe=RecipeKind.END_TO_END,
            task_class="lenscast.tasks.text_recognize:TextRecognize",
            default_chain="Affine(degrees=1, scale=0.03, shear=10, translate=0.01)@0.7 => ColorJitter => Invert@0.2",
            settings=_READING,
            head_version=2,
        ),
        "regress": TaskSpec(
            title="Regression",
            input=InputKind.TABLE,
            label=LabelKind.VALUE,
            answer=AnswerKind.VALUE,
            recipe=RecipeKind.LINEAR_PROBE,
            task_class="lenscast.tasks.regress:Regress",
            default_chain="ColorJitter(brightness=0.1, contrast=0.1, saturation=0.1)",
            settings=(*_TEACHER, "loss.name", "loss.delta"),
        ),
        "anomaly": TaskSpec(
            title="Anomaly detection",
            label=LabelKind.CLASS,
            answer=AnswerKind.ANOMALY,
            recipe=RecipeKind.MEMORY,
            task_class="lenscast.tasks.anomaly:Anomaly",
            decoder_class="lenscast.runtime.decoders.anomaly:AnomalyDecoder",
            settings=(*_TILES, "datasets.false_rejects"),
        ),
        "multi-label": TaskSpec(
            title="Multi-label classification",
            label=LabelKind.LABELS,
            answer=AnswerKind.LABELS,
            recipe=RecipeKind.LINEAR_PROBE,
            task_class="lenscast.tasks.multi_label:MultiLabel",
            head_version=2,  # 1 is a classifier of release 0.1.0 with the binary loss
            default_chain="ResizedCrop(min_area=0.7) => Flip@0.5 => ColorJitter",
            settings=(*_TEACHER, "core.temperature", "datasets.balance", "loss.name", "loss.label_smoothing"),
        ),
        "instance-segment": TaskSpec(
            title="Instance segmentation",
            label=LabelKind.INSTANCES,
            answer=AnswerKind.INSTANCES,
            recipe=RecipeKind.CACHED_MAPS,
            task_class="lenscast.tasks.instance_segment:InstanceSegment",
            default_chain="Affine(degrees=5, scale=0.25, shear=0, translate=0.1, fill=grey) => Flip@0.5 => ColorJitter",
            settings=(*_TILES, "datasets.balance"),
        ),
        "rotated-detect": TaskSpec(
            title="Rotated boxes",
            label=LabelKind.ROTATED_BOXES,
            answer=AnswerKind.ROTATED_OBJECTS,
            recipe=RecipeKind.CACHED_MAPS,
            task_class="lenscast.tasks.rotated_detect:RotatedDetect",
            default_chain="Affine(degrees=90, scale=0.2, shear=0, translate=0.1, fill=grey) => Flip@0.5 => ColorJitter",
            settings=(*_TILES, "datasets.balance"),
        ),
    },
)


def first_task_with(label: LabelKind) -> str:
    """The built-in task for a kind of label. Formats are read for it, and its presets serve tasks that have none."""
    return next(name for name in TASKS if TASKS[name].label == label)
