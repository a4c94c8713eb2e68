"""The words by which the window calls settings and backbones. The command line and the engine use their keys."""

import re

from lenscast.backbones.catalog import CATALOG, PPOCR, PPOCR_TITLE
from lenscast.cast.targets import TARGETS
from lenscast.config.layers import KEYS

_TITLES = {  # where the key's own words would not do
    "core.minutes": "Time budget",
    "core.epoch_num": "Epochs",
    "core.train_batch_size": "Batch size",
    "core.val_batch_size": "Validation batch size",
    "core.nominal_batch_factor": "Gradient accumulation",
    "core.num_workers": "Loader threads",
    "core.optimizer": "Optimiser",
    "core.lr": "Learning rate",
    "core.warmup": "Warm-up",
    "core.clip_grad": "Gradient clipping",
    "core.ema": "Moving average (EMA)",
    "core.ema_decay": "EMA decay",
    "core.teacher_control": "Baseline without the teacher",
    "core.student": "Small copy of the teacher",
    "core.student_blocks": "Blocks of that copy",
    "core.qat": "Quantisation-aware training",
    "core.world_size": "Processes",
    "core.dist_url": "Rendezvous address",
    "core.model_path": "Initial weights",
    "core.model_reinterpret_cast": "Match weights by order",
    "core.cast_state_dict_strict": "Refuse other shapes",
    "core.model_path_omit_keys": "Keys to skip in the file",
    "core.net_omit_keys": "Keys to skip in the network",
    "core.net_omit_keys_strict": "Skip whole names only",
    "core.output_dir": "Folder of runs",
    "core.log_dir": "Folder of logs",
    "core.log_every": "Steps between log entries",
    "core.save_num": "Checkpoints per epoch",
    "core.save_seconds": "Seconds between checkpoints",
    "core.checkpoint_suffix": "Checkpoint to continue from",
    "core.disable_git": "Ignore git",
    "core.cast2cpu": "Convert on the CPU",
    "datasets.val_fraction": "Validation fraction",
    "datasets.balance": "Balance the classes",
    "datasets.intensity": "Intensity range",
    "datasets.region": "Region of interest",
    "datasets.false_rejects": "Target rate of false rejects",
    "datasets.tile": "Tile size",
    "datasets.ignore_classes": "Ignored classes",
    "datasets.read_text": "Read the lines",
    "datasets.rendered": "Rendered lines",
    "datasets.memory_cache_mb": "Memory cache",
    "datasets.disk_cache_mb": "Disk cache",
    "aug.chain": "Augmentation",
    "backbones.name": "Backbone",
    "backbones.weights": "Weights file",
    "backbones.trainable": "Fine-tuned fraction",
    "loss.name": "Loss",
    "cast.precision": "Export precision",
    "cast.max_loss": "Accuracy that may be lost",
    "cast.opset": "ONNX opset",
    "cast.batch_size": "ONNX batch size",
    "cast.torchscript_mode": "TorchScript mode",
}
_KEY = re.compile(r"( \()?(?<![\w./\\'-])([a-z]+\.\w+)(=true)?(?![\w/\\=]|\.\w)(?(1)\))")


def setting_title(key: str) -> str:
    """Return 'Learning rate' for 'core.lr'. A key that the schema lacks, such as an op's, stays as it is."""
    section, _, name = key.partition(".")
    if section == "cast" and name in TARGETS:
        return f"Export to {TARGETS[name].title}"
    return _TITLES.get(key) or (name.replace("_", " ").capitalize() if key in KEYS else key)


def with_setting_titles(message: str) -> str:
    """Reword a message of the engine for the window. A key in brackets only repeats the words before it, and goes."""

    def reword(found: re.Match[str]) -> str:
        bracket, key, switched_on = found.groups()
        if key not in KEYS:
            return found[0]
        return "" if bracket else f"“{setting_title(key)}”{' on' if switched_on else ''}"

    return _KEY.sub(reword, message)


def model_title(backbone: str, image_size: int | None = None) -> str:
    """Return text such as 'DINOv2 small at 224 px'."""
    title = CATALOG[backbone].title if backbone in CATALOG else PPOCR_TITLE if backbone == PPOCR else backbone
    return f"{title} at {image_size} px" if image_size else title
