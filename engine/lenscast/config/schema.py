"""The schema of all settings. The window's forms, `--set`, TOML, `config.py` and the reference page all use it."""

import copy
import math
import os
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator

from lenscast.core.errors import LenscastError, suggestion


class AttrDict(dict[str, Any]):
    """A dict whose keys are also attributes, as in DeepVAC's configs. A missing key reads as None."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copy, pickle and pydantic ask for their protocols this way
            raise AttributeError(name)
        return self.get(name)

    __setattr__ = dict.__setitem__

    def clone(self) -> "AttrDict":
        """Return a deep copy. A value that cannot be copied becomes an empty `AttrDict`."""
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "AttrDict":
        copied = memo[id(self)] = AttrDict()
        copied.update((key, copy_or_empty(value, memo)) for key, value in self.items())
        return copied


def is_settings_group(value: Any) -> bool:
    """Return whether the value is a group of settings, as opposed to a mapping value such as {0: 1.0}."""
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


def with_attributes(value: Any) -> Any:
    return AttrDict({key: with_attributes(item) for key, item in value.items()}) if is_settings_group(value) else value


def copy_or_empty(value: Any, memo: dict[int, Any] | None = None) -> Any:
    try:
        return copy.deepcopy(value, memo)
    except Exception:  # copying an arbitrary object can raise anything
        return AttrDict()


def interpret(name: str) -> AttrDict:
    """Given 'x.a.b', return a nested `AttrDict` x in which `x.a.b` exists."""
    nested = AttrDict()
    for key in reversed(name.split(".")[1:]):
        nested = AttrDict({key: nested})
    return nested


def _python_only(description: str) -> Any:
    """Declare a setting that is a Python object, so that only `config.py` or a program can give it."""
    return Field(None, description=description, exclude=True)


class SettingError(LenscastError, AttributeError):
    """A mistyped key or a bad value."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True, protected_namespaces=(), allow_inf_nan=False)

    def __setattr__(self, name: str, value: Any) -> None:
        section = type(self).__name__.lower()
        key = name if isinstance(self, Config) else f"{section}.{name}"
        if name not in type(self).model_fields and not self.accepts(name) and not name.startswith("_"):
            raise unknown_setting(key)
        try:
            super().__setattr__(name, value)
        except ValidationError as error:
            raise bad_value(key, error) from None

    @field_validator(
        "device", "model_path", "teacher", "output_dir", "log_dir", "weights", mode="before", check_fields=False
    )
    @classmethod
    def _coerce_to_str(cls, value: Any) -> Any:
        """Accept a path, a run or a torch device in place of a string."""
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return str(value) if type(value).__module__ == "torch" else value

    @classmethod
    def accepts(cls, name: str) -> bool:
        """Return whether the section accepts a key that it does not declare."""
        return False

    def clone(self) -> Self:
        """Return a deep copy. A value that cannot be copied becomes an empty `AttrDict`."""
        copied = self.model_copy()
        for values in (copied.__dict__, copied.__pydantic_extra__ or {}):
            values.update({k: v.clone() if isinstance(v, Section) else copy_or_empty(v) for k, v in values.items()})
        return copied


class OpenSection(Section):
    """A section that also holds settings under class names, as in `config.aug.Rotate.degrees = 5`."""

    model_config = ConfigDict(extra="allow")

    @classmethod
    def accepts(cls, name: str) -> bool:
        return name[:1].isupper()

    def __getattr__(self, name: str) -> Any:
        extra = self.__pydantic_extra__ if self.accepts(name) else None
        if extra is None:
            raise AttributeError(f"There is no setting named '{name}'.")
        if type(extra.setdefault(name, AttrDict())) is dict:
            extra[name] = AttrDict(extra[name])
        return extra[name]


class Core(Section):
    preset: Literal["fast", "balanced", "accurate"] = Field(
        "balanced", description="Trades training time against accuracy."
    )
    minutes: float | None = Field(None, gt=0, description="A time budget for the whole run, in place of the preset's.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the sample order, the augmentation and new weights.")
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, mps, cuda or cuda:N.")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = Field(
        "auto", description="Mixed precision; auto takes 16 bits where the hardware is faster with them."
    )
    image_size: int | None = Field(
        None, ge=8, le=4096, description="Side of the network's input, rounded to what the backbone accepts."
    )
    epoch_num: int | None = Field(
        None, ge=0, description="Epochs of fine-tuning; 0 fits the head alone. Unset, the preset decides."
    )
    train_batch_size: int | None = Field(
        None, ge=1, description="The batch size of each process. Unset: 32 images or 256 rows."
    )
    val_batch_size: int | None = Field(None, ge=1, description="The batch size for validation.")
    nominal_batch_factor: int = Field(1, ge=1, description="The number of batches for gradient accumulation.")
    shuffle: bool = Field(True, description="Draw the training samples in a new order each epoch.")
    num_workers: int | None = Field(None, ge=0, description="The number of loader threads. Unset, one for each core.")

    optimizer: Literal["adamw", "sgd", "muon"] | None = Field(
        None, description="sgd has Nesterov momentum of 0.9. Unset, the preset decides."
    )
    schedule: Literal["cosine", "linear", "step", "constant"] = Field(
        "cosine", description="The learning rate schedule after the warm-up; step divides by ten at 60% and 85%."
    )
    lr: float | None = Field(None, gt=0, description="Peak learning rate of fine-tuning. Unset, the backbone decides.")
    warmup: float = Field(0.1, ge=0, lt=1, description="The fraction of the steps used for warm-up.")
    layer_decay: float = Field(1, gt=0, le=1, description="The factor of layer-wise learning rate decay.")
    weight_decay: float | None = Field(None, ge=0, description="Unset: 0.05 for adamw and 0.0001 for sgd.")
    clip_grad: float = Field(5, ge=0, description="Clip the gradient to this norm; 0 does not clip.")
    ema: bool = Field(False, description="Validate and save an exponential moving average of the weights.")
    ema_decay: float = Field(0.999, gt=0, lt=1, description="The decay of that moving average at each step.")
    patience: int | None = Field(None, ge=1, description="Stop early after this many validations without improvement.")
    teacher: str | None = Field(
        None, description="A run, by name or folder, to distil from. Unlabelled images are used too."
    )
    teacher_weight: float = Field(0.7, gt=0, le=1, description="The weight of the distillation loss.")
    teacher_control: bool = Field(True, description="Also train a baseline without the teacher, to measure the gain.")
    temperature: float = Field(2, gt=0, description="The softmax temperature for distillation.")
    student: bool = Field(
        False, description="Make a small copy of the teacher, with its head and its rules, as `lenscast shrink` does."
    )
    student_blocks: int | None = Field(
        None, ge=2, description="The number of DINOv2's blocks that such a copy keeps. Linear layers replace the rest."
    )
    qat: bool = Field(False, description="Quantisation-aware training, for a model that exports as INT8.")

    world_size: int = Field(1, ge=1, description="The number of distributed processes, one for each GPU.")
    dist_url: str | None = Field(
        None,
        pattern=r"^tcp://.+:\d+$",
        description="Their rendezvous address, tcp://HOST:PORT. Unset, torchrun's or a local one is used.",
    )

    model_path: str | None = Field(None, description="A run, a weights file or a PP-OCR ONNX file to start from.")
    model_reinterpret_cast: bool = Field(False, description="Match those weights by their order, not their names.")
    cast_state_dict_strict: bool = Field(True, description="When matching by order, refuse a shape that differs.")
    model_path_omit_keys: list[str] = Field([], description="The keys to skip in that file.")
    net_omit_keys: list[str] = Field([], description="The keys of the network that are not loaded.")
    net_omit_keys_strict: bool = Field(
        True, description="net_omit_keys holds whole names; if false, any dotted part of a name."
    )

    output_dir: str = Field("runs", description="Where run folders go, from the project's folder.")
    log_dir: str | None = Field(None, description="Where the text log goes, from the project's folder. Unset, the run.")
    log_every: int = Field(1, ge=1, description="Log the mean loss once in this many steps.")
    save_num: int | None = Field(
        None, ge=1, description="Checkpoints in each epoch, all kept. Unset, only the newest two are kept."
    )
    save_seconds: float = Field(60, gt=0, description="The longest time between checkpoints.")
    checkpoint_suffix: str = Field("", description="Continue from the file checkpoint__SUFFIX of an earlier run.")
    disable_git: bool = Field(False, description="Do not record the project's commit and whether its tree was dirty.")
    cast2cpu: bool = Field(True, description="Move the network to the CPU before converting it.")
    acc: float = Field(0, description="The latest validation score, for hooks to read.", exclude=True)

    trainer: Any = _python_only("A subclass of `lenscast.Trainer` to train with.")
    hooks: Any = _python_only("A list of `lenscast.Hook` objects to add to the loop.")

    _trainer_name: str | None = PrivateAttr(None)

    def __getattr__(self, name: str) -> Any:
        if name[:1].isupper() and name == self._trainer_name:  # config.core.MyTrain.KEY is core.KEY
            return self
        return super().__getattr__(name)  # type: ignore[misc]


class Datasets(OpenSection):
    val_fraction: float = Field(0.2, gt=0, lt=1, description="The validation fraction of an automatic split.")
    test_fraction: float = Field(0, ge=0, lt=1, description="The test fraction of an automatic split.")
    split_seed: int = Field(0, ge=0, description="Seeds the automatic split.")
    group: str | None = Field(
        None, description="A regular expression on file paths; samples with the same match stay in one split."
    )
    balance: bool = Field(False, description="Sample every class equally often, whatever its size.")
    intensity: tuple[int | float, int | float] | None = Field(
        None, description="The values in images deeper than 8 bits that become black and white. Import measures them."
    )
    region: tuple[float, float, float, float] | None = Field(
        None, description="The region of interest: left, top, right and bottom, as fractions of each picture."
    )
    tile: int | None = Field(
        None,
        ge=0,
        description="Cut pictures into overlapping square tiles of this many pixels. "
        "Unset, tiles are used only if objects would be too small to see; 0 turns them off.",
    )
    tile_overlap: float = Field(
        0.2, ge=0, le=0.75, description="The minimum overlap of neighbouring tiles, as a fraction."
    )
    ignore_classes: list[str] = Field([], description="segment: classes whose pixels are neither learnt nor scored.")
    false_rejects: float = Field(
        0.02, ge=1e-4, le=0.5, description="anomaly: the fraction of good pictures that the threshold aims to reject."
    )
    read_text: bool = Field(True, description="text-detect: if lines have texts, also train a recogniser to read them.")
    rendered: float | None = Field(
        None, ge=0, lt=1, description="Reading text: the fraction of synthetic lines. Unset, half or more."
    )
    fonts: list[str] = Field([], description="Font files or folders to render with. Empty, this computer's fonts.")
    pattern: str | None = Field(None, description="Reading text: a regular expression that every answer matches.")
    match_case: bool = Field(False, description="Reading text: count an answer in the wrong letter case as wrong.")
    memory_cache_mb: int = Field(2048, ge=0, description="The size of the memory cache of decoded images.")
    disk_cache_mb: int = Field(
        8192, ge=0, description="The size of the disk cache for the images that do not fit there."
    )

    @field_validator("intensity")
    @classmethod
    def _check_intensity(cls, value: tuple[float, float] | None) -> tuple[float, float] | None:
        if value and not -math.inf < value[0] < value[1] < math.inf:
            raise ValueError("the first value must be below the second, and both must be finite")
        return value

    @field_validator("tile")
    @classmethod
    def _check_tile(cls, value: int | None) -> int | None:
        if value and value < 32:
            raise ValueError("it must be 32 or more, or 0 for no tiles")
        return value

    @field_validator("region")
    @classmethod
    def _check_region(cls, value: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if value and not (0 <= value[0] < value[2] <= 1 and 0 <= value[1] < value[3] <= 1):
            raise ValueError("its sides must lie between 0 and 1, left before right and top before bottom")
        return value


class Aug(OpenSection):
    chain: str | None = Field(None, description="The augmentation chain. Unset, the task's default; empty, none.")


class Backbones(Section):
    name: str | None = Field(
        None, description="One of `lenscast backbones`, or any timm name. Unset, the preset decides."
    )
    pretrained: bool = Field(True, description="Start from published weights; false trains from scratch.")
    weights: str | None = Field(None, description="A weights file on this computer to use in place of a download.")
    trainable: float | None = Field(
        None, ge=0, le=1, description="The fraction of the backbone, from its end, that is fine-tuned; 1 is all layers."
    )
    net: Any = _python_only("Your own `nn.Module`, from a batch to feature vectors, a feature map or a list of them.")


class Loss(Section):
    name: Literal["cross-entropy", "binary", "focal", "arcface", "dice", "iou", "ctc", "mse", "huber"] | None = Field(
        None, description="Unset, the task's own. Binary is that of multi-label."
    )
    label_smoothing: float = Field(
        0.05, ge=0, lt=1, description="The fraction of the target that is spread over all classes."
    )
    gamma: float = Field(2, ge=0, description="focal: the exponent that down-weights easy samples.")
    margin: float = Field(0.3, ge=0, le=1, description="arcface: the angle, in radians, added to the true class.")
    delta: float = Field(1, gt=0, description="huber: the error, in standard deviations, beyond which it is linear.")
    criterion: Any = _python_only("Your own loss: a function of outputs and targets, as torch's losses are.")


class Cast(Section):
    onnx: bool = Field(False, description="Export to ONNX when the run ends.")
    pt2: bool = Field(False, description="Export to PT2, the format of torch.export, when the run ends.")
    torchscript: bool = Field(False, description="Export to TorchScript when the run ends.")
    tensorrt: bool = Field(False, description="Export for TensorRT when the run ends.")
    openvino: bool = Field(False, description="Export to OpenVINO when the run ends.")
    ncnn: bool = Field(False, description="Export to NCNN when the run ends.")
    mnn: bool = Field(False, description="Export to MNN when the run ends.")
    tnn: bool = Field(False, description="Export to TNN when the run ends.")
    coreml: bool = Field(False, description="Export to Core ML when the run ends.")
    precision: Literal["fp32", "fp16", "int8"] | None = Field(
        None, description="The default precision of exports. Unset: fp32, or int8 after quantisation-aware training."
    )
    max_loss: float = Field(0.01, ge=0, le=1, description="How much of the metric an export may lose.")
    opset: int = Field(17, ge=14, le=20, description="ONNX: the operator set.")
    batch_size: int | None = Field(None, ge=1, le=256, description="ONNX: a fixed batch size. Unset, it is dynamic.")
    dynamic_size: bool = Field(False, description="ONNX: make the input's height and width dynamic.")
    torchscript_mode: Literal["trace", "script"] = Field(
        "trace",
        description="TorchScript: script always compiles the network; trace does so only where it branches "
        "on its input.",
    )
    time_limit: float = Field(600, gt=0, description="Seconds that a converter may work without progress.")


class Config(Section):
    core: Core = Field(default_factory=Core)
    datasets: Datasets = Field(default_factory=Datasets)
    aug: Aug = Field(default_factory=Aug)
    backbones: Backbones = Field(default_factory=Backbones)
    loss: Loss = Field(default_factory=Loss)
    cast: Cast = Field(default_factory=Cast)
    feature: dict[str, Any] = Field(default_factory=AttrDict, description="Free for your own code.")

    @field_validator("feature")
    @classmethod
    def _with_attributes(cls, value: dict[str, Any]) -> AttrDict:
        return with_attributes(value)


SECTIONS: dict[str, type[Section]] = {
    section.__name__.lower(): section for section in (Core, Datasets, Aug, Backbones, Loss, Cast)
}
FIELDS = {f"{name}.{key}": field for name, section in SECTIONS.items() for key, field in section.model_fields.items()}


def unknown_setting(key: str) -> SettingError:
    same_name = [known for known in FIELDS if known.partition(".")[2] == key.rpartition(".")[2]]
    hint = f" Did you mean '{same_name[0]}'?" if same_name else suggestion(key, [*FIELDS, *Config.model_fields])
    return SettingError(f"There is no setting named '{key}'.{hint}")


def bad_value(key: str, error: ValidationError) -> SettingError:
    detail, field = error.errors()[0], FIELDS.get(key)
    reason = detail["msg"].removeprefix("Value error, ")
    choices = detail.get("ctx", {}).get("expected", "").split("'")[1::2]
    hint = suggestion(str(detail["input"]), choices) or (f" {field.description}" if field else "")
    return SettingError(f"{key} cannot be {detail['input']!r}: {reason[0].lower()}{reason[1:]}.{hint}")
