"""Every setting, typed. The window's forms, `--set`, TOML, `config.py` and the reference page all come from here."""

import math
import os
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator

from lenscast.config.attributes import AttrDict, copy_of, with_attributes
from lenscast.core.errors import LenscastError, suggestion


def _live(description: str) -> Any:
    """A setting that is a Python object, so only `config.py` or a program can give it."""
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
    def _as_text(cls, value: Any) -> Any:
        """Takes a path, a run or a torch device."""
        return (
            os.fspath(value)
            if isinstance(value, os.PathLike)
            else str(value)
            if type(value).__module__ == "torch"
            else value
        )

    @classmethod
    def accepts(cls, name: str) -> bool:
        """Whether the section takes this key although it does not declare it."""
        return False

    def clone(self) -> Self:
        """A deep copy, in which a value that cannot be copied becomes an empty `AttrDict`."""
        twin = self.model_copy()
        for values in (twin.__dict__, twin.__pydantic_extra__ or {}):
            values.update({k: v.clone() if isinstance(v, Section) else copy_of(v) for k, v in values.items()})
        return twin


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
    preset: Literal["fast", "balanced", "accurate"] = Field("balanced", description="How much work training does.")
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
        None, ge=1, description="Samples in a batch, for each process. Unset: 32 images or 256 rows."
    )
    val_batch_size: int | None = Field(None, ge=1, description="Samples in a batch that is only scored.")
    nominal_batch_factor: int = Field(1, ge=1, description="Batches whose gradients add up to one step.")
    shuffle: bool = Field(True, description="Draw the training samples in a new order each epoch.")
    num_workers: int | None = Field(None, ge=0, description="Threads that load samples. Unset, one for each core.")

    optimizer: Literal["adamw", "sgd", "muon"] | None = Field(
        None, description="sgd has Nesterov momentum of 0.9. Unset, the preset decides."
    )
    schedule: Literal["cosine", "linear", "step", "constant"] = Field(
        "cosine", description="How the rate falls after the warm-up; step divides it by ten at 60% and 85%."
    )
    lr: float | None = Field(None, gt=0, description="Peak learning rate of fine-tuning. Unset, the backbone decides.")
    warmup: float = Field(0.1, ge=0, lt=1, description="Share of the steps over which the rate rises to its peak.")
    layer_decay: float = Field(1, gt=0, le=1, description="Each layer learns at this share of the next one's rate.")
    weight_decay: float | None = Field(None, ge=0, description="Unset: 0.05 for adamw and 0.0001 for sgd.")
    clip_grad: float = Field(5, ge=0, description="The largest norm of a step's gradient; 0 does not clip.")
    ema: bool = Field(False, description="Validate and keep a moving average of the weights.")
    ema_decay: float = Field(0.999, gt=0, lt=1, description="Share of the average that survives each step.")
    patience: int | None = Field(None, ge=1, description="Stop after this many validations without a better model.")
    teacher: str | None = Field(None, description="A run, by name or folder, to distil from. Unlabelled images count.")
    teacher_weight: float = Field(0.7, gt=0, le=1, description="Share of the loss that follows the teacher.")
    teacher_control: bool = Field(True, description="Also train the student alone, to measure what it gains.")
    temperature: float = Field(2, gt=0, description="Softens the teacher's and the student's scores.")
    qat: bool = Field(False, description="Quantisation-aware training, for a model that exports as INT8.")

    world_size: int = Field(1, ge=1, description="Processes that train together, one for each GPU.")
    dist_url: str | None = Field(
        None,
        pattern=r"^tcp://.+:\d+$",
        description="tcp://HOST:PORT where they meet. Unset, as torchrun says, or on this computer.",
    )

    model_path: str | None = Field(None, description="A run, by name or folder, or a weights file, to start from.")
    model_reinterpret_cast: bool = Field(False, description="Match those weights by their order, not their names.")
    cast_state_dict_strict: bool = Field(True, description="When matching by order, refuse a shape that differs.")
    model_path_omit_keys: list[str] = Field([], description="Weights in that file to leave out.")
    net_omit_keys: list[str] = Field([], description="Weights of the network that are not to be loaded.")
    net_omit_keys_strict: bool = Field(
        True, description="net_omit_keys holds whole names; if false, any dotted part of a name."
    )

    output_dir: str = Field("runs", description="Where run folders go, from the project's folder.")
    log_dir: str | None = Field(None, description="Where the text log goes, from the project's folder. Unset, the run.")
    log_every: int = Field(1, ge=1, description="Steps whose mean loss makes one point of the curve.")
    save_num: int | None = Field(
        None, ge=1, description="Checkpoints in each epoch, all kept. Unset, only the newest two are kept."
    )
    save_seconds: float = Field(60, gt=0, description="The longest time between checkpoints.")
    checkpoint_suffix: str = Field("", description="Go on from the file checkpoint__SUFFIX of an earlier run.")
    disable_git: bool = Field(False, description="Do not record the project's commit and whether its tree was dirty.")
    cast2cpu: bool = Field(True, description="Move the network to the CPU before converting it.")
    acc: float = Field(0, description="The latest validation score, for hooks to read.", exclude=True)

    trainer: Any = _live("A subclass of `lenscast.Trainer` to train with.")
    hooks: Any = _live("A list of `lenscast.Hook` objects to add to the loop.")

    _trainer_name: str | None = PrivateAttr(None)

    def __getattr__(self, name: str) -> Any:
        if name[:1].isupper() and name == self._trainer_name:  # config.core.MyTrain.KEY is core.KEY
            return self
        return super().__getattr__(name)  # type: ignore[misc]


class Datasets(OpenSection):
    val_fraction: float = Field(0.2, gt=0, lt=1, description="Share of samples that an automatic split validates on.")
    test_fraction: float = Field(0, ge=0, lt=1, description="Share of samples that an automatic split keeps for tests.")
    split_seed: int = Field(0, ge=0, description="Seeds the automatic split.")
    group: str | None = Field(
        None, description="A regular expression on file paths; samples with the same match stay in one split."
    )
    balance: bool = Field(False, description="Show every class equally often, however few samples it has.")
    intensity: tuple[int | float, int | float] | None = Field(
        None, description="The values in images deeper than 8 bits that become black and white. Import measures them."
    )
    region: tuple[float, float, float, float] | None = Field(
        None, description="The model sees only this part: left, top, right and bottom, as shares of each picture."
    )
    tile: int | None = Field(
        None,
        ge=0,
        description="Look at pictures in overlapping squares of this many of their own pixels. "
        "Unset, only if labelled things would otherwise vanish; 0, never.",
    )
    tile_overlap: float = Field(0.2, ge=0, le=0.75, description="The least share of a tile that its neighbour repeats.")
    ignore_classes: list[str] = Field([], description="segment: classes whose pixels are neither learnt nor scored.")
    rendered: float | None = Field(
        None, ge=0, lt=1, description="text-recognize: the share of lines that is rendered. Unset, half or more."
    )
    fonts: list[str] = Field([], description="Font files or folders to render with. Empty, this computer's fonts.")
    pattern: str | None = Field(None, description="text-recognize: a regular expression that every answer matches.")
    match_case: bool = Field(False, description="text-recognize: count an answer in the wrong letter case as wrong.")
    memory_cache_mb: int = Field(2048, ge=0, description="Decoded pixels kept in memory.")
    disk_cache_mb: int = Field(8192, ge=0, description="Decoded pixels kept in the project's cache folder beyond that.")

    @field_validator("intensity")
    @classmethod
    def _rises(cls, value: tuple[float, float] | None) -> tuple[float, float] | None:
        if value and not -math.inf < value[0] < value[1] < math.inf:
            raise ValueError("the first value must be below the second, and both must be finite")
        return value

    @field_validator("tile")
    @classmethod
    def _is_large_enough(cls, value: int | None) -> int | None:
        if value and value < 32:
            raise ValueError("it must be 32 or more, or 0 for no tiles")
        return value

    @field_validator("region")
    @classmethod
    def _lies_inside(cls, value: tuple[float, ...] | None) -> tuple[float, ...] | None:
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
        None, ge=0, le=1, description="Share of the backbone, from its end, that fine-tuning changes; 1 is all layers."
    )
    net: Any = _live("Your own `nn.Module`, from a batch to feature vectors, a feature map or a list of them.")


class Loss(Section):
    name: Literal["cross-entropy", "binary", "focal", "arcface", "dice", "iou", "ctc", "mse", "huber"] | None = Field(
        None, description="Unset, the task's own. With binary, the class 'a+b' means both a and b."
    )
    label_smoothing: float = Field(0.05, ge=0, lt=1, description="Share of the target that is spread over all classes.")
    gamma: float = Field(2, ge=0, description="focal: how much less an easy sample counts.")
    margin: float = Field(0.3, ge=0, le=1, description="arcface: the angle, in radians, added to the true class.")
    delta: float = Field(1, gt=0, description="huber: the error, in standard deviations, beyond which it is linear.")
    criterion: Any = _live("Your own loss: a function of outputs and targets, as torch's losses are.")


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
        None, description="Of an export that names none. Unset: fp32, or int8 after quantisation-aware training."
    )
    max_loss: float = Field(0.01, ge=0, le=1, description="How much of the metric an export may lose.")
    opset: int = Field(17, ge=14, le=20, description="ONNX: the operator set.")
    batch_size: int | None = Field(None, ge=1, le=256, description="ONNX: a fixed batch size. Unset, it is free.")
    dynamic_size: bool = Field(False, description="ONNX: leave the input's height and width free.")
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
    fault, field = error.errors()[0], FIELDS.get(key)
    reason = fault["msg"].removeprefix("Value error, ")
    choices = fault.get("ctx", {}).get("expected", "").split("'")[1::2]
    hint = suggestion(str(fault["input"]), choices) or (f" {field.description}" if field else "")
    return SettingError(f"{key} cannot be {fault['input']!r}: {reason[0].lower()}{reason[1:]}.{hint}")
