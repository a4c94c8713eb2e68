"""How much fine-tuning a run gets: what the config asks for, or else what the preset or the time budget can pay for."""

import math

from lenscast.config import Config
from lenscast.config.schema import FIELDS
from lenscast.runs.plan import FineTuning
from lenscast.training.session import Session

_ASKING = [
    "core.ema",
    "core.qat",
    "core.teacher",
    "core.lr",
    "core.optimizer",
    "core.schedule",
    "core.warmup",
    "core.layer_decay",
    "core.clip_grad",
    "core.weight_decay",
    "core.nominal_batch_factor",
    "core.patience",
    "core.trainer",
    "core.hooks",
    "core.world_size",
    "core.save_num",
    "core.model_path",
    "core.checkpoint_suffix",
    "backbones.trainable",
]
_LEAST_EPOCHS, _ASKED_EPOCHS, _EPOCHS_FOR_ALL_LAYERS = 2, 3, 6
_LAST_LAYERS = 1 / 3
_LEAST_BETWEEN_VALIDATIONS = 12  # steps


def is_asked_for(config: Config) -> bool:
    if config.core.epoch_num is not None:
        return config.core.epoch_num > 0
    return any(getattr(getattr(config, key.split(".")[0]), key.split(".")[1]) != FIELDS[key].default for key in _ASKING)


def is_due(session: Session, score: float, share_of_time: float = 1) -> bool:
    """Whether a run whose fitted head reaches `score` goes on to fine-tune."""
    config = session.config
    if is_asked_for(config) or config.core.epoch_num == 0:
        return is_asked_for(config)
    if config.core.minutes is None and score >= session.preset.good_enough:
        return False
    return share_of_time * _affordable_epochs(session, _LAST_LAYERS) >= _LEAST_EPOCHS


def plan_fine_tuning(session: Session, chain: str, pretrained: bool) -> FineTuning:
    config, preset = session.config, session.preset
    core, per_epoch = config.core, math.ceil(len(session.train) / session.step_size)
    trainable = config.backbones.trainable
    if trainable is None:
        everything = not session.plan.fitted or core.epoch_num or core.qat or core.teacher
        trainable = 1 if everything or _affordable_epochs(session, 1) >= _EPOCHS_FOR_ALL_LAYERS else _LAST_LAYERS
    if core.epoch_num:
        steps = core.epoch_num * per_epoch
    elif core.minutes and session.seconds_per_forward:
        steps = math.ceil(max(_affordable_epochs(session, trainable), 0.1) * per_epoch)
    elif session.plan.fitted:
        epochs = max(_affordable_epochs(session, trainable), _ASKED_EPOCHS if is_asked_for(config) else _LEAST_EPOCHS)
        steps = int(min(epochs, preset.epochs)) * per_epoch
    else:
        steps = max(preset.epochs, math.ceil(preset.min_steps / per_epoch)) * per_epoch
    every = per_epoch if core.epoch_num else math.ceil(_LEAST_BETWEEN_VALIDATIONS / per_epoch) * per_epoch
    lr = session.network.backbone.lr if pretrained else max(session.network.backbone.lr, 1e-3)
    lr = core.lr or (20 * lr if core.optimizer == "sgd" else lr)
    return FineTuning(
        steps=steps,
        trainable=trainable,
        lr=lr,
        chain=chain,
        validate_every=every,
        pretrained=pretrained,
        optimizer=core.optimizer or preset.optimizer,
    )


def _affordable_epochs(session: Session, trainable: float) -> float:
    forwards = len(session.train) * (1 + 2 * trainable) + len(session.val)  # a backward pass costs two
    if (seconds := session.seconds_left()) is not None:
        return seconds / (forwards * session.seconds_per_forward or math.inf)
    preset = session.preset
    gflop = max(1000 * preset.min_tflop, preset.gflop_per_sample * (len(session.train) + len(session.val)))
    return gflop / (forwards * session.plan.gflop)
