"""What the figures mean, for somebody who has not met them before."""

_MEANINGS = {
    "accuracy": "Share answered rightly",
    "macro_f1": "Every class counts alike",
    "map50": "Found, roughly in place",
    "map": "Found, closely in place",
    "miou": "Overlap with the labels",
    "pixel_accuracy": "Pixels in the right class",
    "defect_iou": "Overlap, of whatever class",
    "landmark_error": "In sides of the box",
    "hmean": "Lines found, and none false",
    "hmean_iou": "H-mean, with each line counted by its overlap",
    "precision": "Finds that are right",
    "recall": "Labels that are found",
    "word_accuracy": "Read without a mistake",
    "cer": "Wrong, added or left out",
}


def meaning_of(metric: str) -> str:
    return _MEANINGS.get(metric, "")
