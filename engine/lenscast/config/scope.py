"""The settings that only some tasks read."""

from lenscast.tasks import elder

_PLACES = ("detect", "segment", "text-detect")
_PICTURES = ("classify", *_PLACES, "text-recognize")
_READERS = {
    "core.image_size": _PICTURES,
    **dict.fromkeys(("core.teacher", "core.teacher_weight", "core.teacher_control"), ("classify", "regress")),
    "core.temperature": ("classify",),
    "datasets.balance": ("classify", "detect", "segment"),
    "datasets.intensity": _PICTURES,
    "datasets.region": _PICTURES,
    "datasets.tile": _PLACES,
    "datasets.tile_overlap": _PLACES,
    "datasets.ignore_classes": ("segment",),
    "datasets.rendered": ("text-recognize",),
    "datasets.fonts": ("text-recognize",),
    "datasets.pattern": ("text-recognize",),
    "datasets.match_case": ("text-recognize",),
    "datasets.memory_cache_mb": _PICTURES,
    "datasets.disk_cache_mb": _PICTURES,
    "aug.chain": _PICTURES,
    "backbones.name": _PICTURES,
    "backbones.pretrained": _PICTURES,
    "backbones.weights": _PICTURES,
    "backbones.trainable": _PICTURES,
    "loss.name": ("classify", "segment", "regress"),
    "loss.label_smoothing": ("classify",),
    "loss.gamma": ("classify", "segment"),
    "loss.margin": ("classify",),
    "loss.delta": ("regress",),
}


def applies(key: str, task: str) -> bool:
    return key not in _READERS or elder(task) in _READERS[key]
