"""Every setting, typed. The window's forms, `--set`, TOML and the reference page all come from here."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator


class Options(dict[str, Any]):
    """Settings of one op or data set class, read and written as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    __setattr__ = dict.__setitem__


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True, protected_namespaces=(), allow_inf_nan=False)


class OpenSection(Section):
    """A section that also holds settings under class names, as in `config.aug.Rotate.degrees = 5`."""

    model_config = ConfigDict(extra="allow")

    def __getattr__(self, name: str) -> Any:
        extra = self.__pydantic_extra__ if name[:1].isupper() else None
        if extra is None:
            raise AttributeError(f"There is no setting named '{name}'.")
        if type(extra.setdefault(name, Options())) is dict:
            extra[name] = Options(extra[name])
        return extra[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if not name[:1].isupper() and name not in type(self).model_fields:
            raise AttributeError(f"There is no setting named '{name}'.")
        super().__setattr__(name, value)


class Core(Section):
    preset: Literal["fast", "balanced", "accurate"] = Field("balanced", description="How much work training does.")
    minutes: float | None = Field(None, gt=0, description="A time budget for the whole run; it overrides the preset.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the sample order, the augmentation and new weights.")
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, mps, cuda or cuda:N.")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = Field(
        "auto", description="Arithmetic for training; auto takes 16 bits where the hardware is faster with them."
    )
    image_size: int | None = Field(
        None, ge=8, le=4096, description="Side of the network's input, rounded to what the backbone accepts."
    )
    epoch_num: int | None = Field(
        None, ge=0, description="Epochs of fine-tuning; 0 fits the head alone. Unset, the preset decides."
    )
    train_batch_size: int = Field(32, ge=1, description="Samples in a training step.")
    val_batch_size: int = Field(32, ge=1, description="Samples in a step that does not learn.")
    lr: float | None = Field(None, gt=0, description="Peak learning rate of fine-tuning. Unset, the backbone decides.")
    weight_decay: float = Field(0.05, ge=0, description="AdamW's weight decay in fine-tuning.")
    num_workers: int | None = Field(None, ge=0, description="Threads that load samples. Unset, one for each core.")


class Datasets(OpenSection):
    val_fraction: float = Field(0.2, gt=0, lt=1, description="Share of samples that an automatic split validates on.")
    test_fraction: float = Field(0, ge=0, lt=1, description="Share of samples that an automatic split keeps for tests.")
    split_seed: int = Field(0, ge=0, description="Seeds the automatic split.")
    group: str | None = Field(
        None, description="A regular expression on file paths; samples with the same match stay in one split."
    )
    intensity: tuple[int, int] | None = Field(
        None, description="The values in 16-bit images that become black and white. Import measures them."
    )
    memory_cache_mb: int = Field(2048, ge=0, description="Decoded pixels kept in memory.")
    disk_cache_mb: int = Field(8192, ge=0, description="Decoded pixels kept in the project's cache folder beyond that.")

    @field_validator("intensity")
    @classmethod
    def _rises(cls, value: tuple[int, int] | None) -> tuple[int, int] | None:
        if value and value[0] >= value[1]:
            raise ValueError("the first value must be below the second")
        return value


class Aug(OpenSection):
    chain: str | None = Field(None, description="The augmentation chain. Unset, the task's default; empty, none.")


class Backbones(Section):
    name: str = Field("dinov2-small", description="dinov2-small, dinov2-base, resnet18, or any timm name.")
    pretrained: bool = Field(True, description="Start from published weights; false trains from scratch.")
    weights: str | None = Field(None, description="A weights file on this computer to use in place of a download.")
    trainable: float | None = Field(
        None, ge=0, le=1, description="Share of the backbone, from its end, that fine-tuning changes; 1 is all layers."
    )


class Loss(Section):
    label_smoothing: float = Field(0.05, ge=0, lt=1, description="Share of the target that is spread over all classes.")


class Cast(Section):
    opset: int = Field(17, ge=17, le=20, description="The ONNX operator set.")


class Config(Section):
    core: Core = Field(default_factory=Core)
    datasets: Datasets = Field(default_factory=Datasets)
    aug: Aug = Field(default_factory=Aug)
    backbones: Backbones = Field(default_factory=Backbones)
    loss: Loss = Field(default_factory=Loss)
    cast: Cast = Field(default_factory=Cast)
    feature: dict[str, Any] = Field(default_factory=dict, description="Free for your own code.")
