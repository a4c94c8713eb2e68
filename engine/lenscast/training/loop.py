"""The training loop. Everything beyond taking a step is a `Hook`, and every part owns its state."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lenscast.core.errors import LenscastError
from lenscast.models.device import autocast, is_out_of_memory
from lenscast.training.distributed import DistributedGroup, GradientAverage

_MAX_SKIPPED_STEPS = 5  # in a row; then the loop falls back to fp32, or gives up


class Diverged(LenscastError):
    """The loss is not a number."""


@dataclass(slots=True)
class Batch:
    """This process's part of one step. `targets` is anything that can be sliced like `inputs`."""

    inputs: Tensor
    targets: Any
    weight: float = 1  # of this part's mean loss, among the parts of all processes

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice) -> "Batch":
        inputs = self.inputs[rows]
        return Batch(inputs, self.targets[rows], self.weight * len(inputs) / len(self))


class Hook:
    """Override what you need. What `state_dict` gives (tensors and JSON values) is saved in every checkpoint."""

    _state_key: ClassVar[str] = ""  # its name in checkpoints, if that is not the name of its class

    def before_training(self, loop: "Loop") -> None: ...

    def before_step(self, loop: "Loop") -> None: ...

    def adjust_loss(self, loop: "Loop", loss: Tensor, batch: Batch, outputs: Any) -> Tensor:
        """`outputs` is a tensor, or a dict of tensors if the network has several outputs."""
        return loss

    def after_step(self, loop: "Loop") -> None: ...

    def validating(self) -> AbstractContextManager[object]:
        """Inside this context, the network has the weights that are to be validated and kept."""
        return nullcontext()

    def after_validation(self, loop: "Loop", metrics: dict[str, float]) -> None: ...

    def after_training(self, loop: "Loop") -> None: ...

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Loop:
    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        criterion: Callable[[Any, Any], Tensor],
        device: torch.device,
        *,
        precision: str = "fp32",
        hooks: Sequence[Hook] = (),
        clip: float = 0,
        micro_batch_size: int | None = None,
        notify: Callable[[str], None] = lambda message: None,
        group: DistributedGroup | None = None,
    ) -> None:
        self.model, self.optimizer, self.criterion, self.device = model, optimizer, criterion, device
        self.precision, self.hooks, self.clip, self.notify = precision, list(hooks), clip, notify
        self.micro_batch_size = (
            micro_batch_size  # the most samples in one pass; a larger batch accumulates its gradient
        )
        self.scaler = torch.amp.GradScaler(device.type, init_scale=2.0**12, enabled=precision == "fp16")
        self.step = 0  # steps taken
        self.loss = math.nan  # of the last step; NaN if it was skipped
        self.samples = 0  # in the last step
        self.done = False  # a hook sets this to end the loop
        self._skipped_steps = 0
        self._parameters = [parameter for each in optimizer.param_groups for parameter in each["params"]]
        self._average = GradientAverage(group, model, device) if group and group.size > 1 else None

    def run(self, batches: Iterable[Batch]) -> None:
        for hook in self.hooks:
            hook.before_training(self)
        for batch in () if self.done else batches:
            for hook in self.hooks:
                hook.before_step(self)
            self.take_step(batch)
            self.step += 1
            for hook in self.hooks:
                hook.after_step(self)
            if self.done:
                break
        for hook in self.hooks:
            hook.after_training(self)

    def take_step(self, batch: Batch) -> None:
        buffers = [(buffer, buffer.clone()) for buffer in self.model.buffers()]  # a failed pass corrupts them
        while (loss := self._try_backward(batch)) is None:
            _restore(buffers)
        if self._average:
            self._average([parameter for parameter in self._parameters if parameter.requires_grad])
        self.scaler.unscale_(self.optimizer)
        gradients = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        norm = nn.utils.get_total_norm(gradients).to(loss.device)
        loss_value, norm_value = torch.stack([loss, norm]).tolist()
        self.samples = len(batch)
        if math.isfinite(norm_value):
            if 0 < self.clip < norm_value:
                torch._foreach_mul_(gradients, self.clip / norm_value)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.loss, self._skipped_steps = loss_value, 0
        else:
            _restore(buffers)
            self.scaler.update()
            self._skip()

    def state_dict(self) -> dict[str, Any]:
        return {
            "own": [self.step, self.precision, self.micro_batch_size, self._skipped_steps],
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "hooks": {name: hook.state_dict() for name, hook in self._named_hooks().items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.precision, self.micro_batch_size, self._skipped_steps = state["own"]
        self.optimizer.load_state_dict(state["optimizer"])
        for parameter, moments in self.optimizer.state.items():
            for name, moment in moments.items():  # a fused optimiser assumes the parameter's memory layout
                if isinstance(moment, Tensor) and moment.dim() == parameter.dim() == 4:
                    moments[name] = torch.empty_like(parameter).copy_(moment)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")
        self.scaler.load_state_dict(state["scaler"])
        for name, hook in self._named_hooks().items():
            if name in state["hooks"]:
                hook.load_state_dict(state["hooks"][name])

    def _named_hooks(self) -> dict[str, Hook]:
        kinds = [hook._state_key or type(hook).__name__ for hook in self.hooks]
        return {f"{kinds[at]}{kinds[:at].count(kinds[at])}": hook for at, hook in enumerate(self.hooks)}

    def _try_backward(self, batch: Batch) -> Tensor | None:
        """Returns the batch's loss. If memory runs out, it halves `micro_batch_size` and returns None."""
        size = min(self.micro_batch_size or len(batch), len(batch))
        try:
            return self._backward(batch, math.ceil(len(batch) / size))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if size == 1:
                raise LenscastError(
                    "Out of memory even with one sample at a time. Lower core.image_size or take a smaller backbone."
                ) from None
        self.micro_batch_size = size // 2
        self.notify(f"Out of memory with {size} samples at a time; going on with a smaller batch of {size // 2}.")
        return None

    def _backward(self, batch: Batch, passes: int) -> Tensor:
        self.optimizer.zero_grad(set_to_none=True)
        total = torch.zeros((), device=self.device)
        for number in range(passes):
            part = batch[number * len(batch) // passes : (number + 1) * len(batch) // passes] if passes > 1 else batch
            with autocast(self.device, self.precision):
                outputs = self.model(part.inputs)
            outputs = _as_float32(outputs)
            loss = self.criterion(outputs, part.targets)
            for hook in self.hooks:
                loss = hook.adjust_loss(self, loss, part, outputs)
            self.scaler.scale(loss * part.weight).backward()
            total += loss.detach() * (len(part) / len(batch))
        return total

    def _skip(self) -> None:
        self.loss = math.nan
        self._skipped_steps += 1
        if self._skipped_steps < _MAX_SKIPPED_STEPS:
            return
        if self.precision == "fp32":
            raise Diverged(
                f"Training diverged: the loss was not a number for {_MAX_SKIPPED_STEPS} steps in a row. "
                "Lower core.lr and train again."
            )
        self.notify(f"The loss overflowed {_MAX_SKIPPED_STEPS} times in a row in {self.precision}; going on in fp32.")
        self.precision, self._skipped_steps = "fp32", 0
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=False)


def _as_float32(outputs: Any) -> Any:
    if isinstance(outputs, Tensor):
        return outputs.float()
    if type(outputs) is dict:
        return {
            name: each.float() if torch.is_tensor(each) and each.is_floating_point() else each
            for name, each in outputs.items()
        }
    return outputs


def _restore(buffers: list[tuple[Tensor, Tensor]]) -> None:
    for buffer, saved in buffers:
        buffer.copy_(saved)
