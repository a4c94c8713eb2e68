"""Short explanations of the metrics, for users who have not met them before."""

from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.metrics.rates import Rate, percent

_MEANINGS = {
    "accuracy": "Share classified correctly",
    "macro_f1": "Mean F1 over the classes",
    "map50": "Average precision at IoU 0.5",
    "map": "Averaged over IoU 0.5 to 0.95",
    "mask_map50": "Masks that overlap by half",
    "mask_map": "Masks, over IoU 0.5 to 0.95",
    "oks_map50": "Keypoints (pose) nearly right",
    "oks_map": "From nearly to exactly right",
    "miou": "Mean overlap with the labels",
    "pixel_accuracy": "Pixels classified correctly",
    "defect_iou": "Overlap, ignoring the class",
    "landmark_error": "Relative to the box's size",
    "e2e_hmean": "F1 of lines found and read",
    "e2e_precision": "Answers that are read right",
    "e2e_recall": "Labels found and read right",
    "hmean": "F1 of the detected lines",
    "hmean_iou": "H-mean, with each line weighted by its IoU",
    "precision": "Predictions that are correct",
    "recall": "Labels that are found",
    "word_accuracy": "Lines read without an error",
    "auroc": "Bad scores above good",
    "aupro": "Overlap with each defect",
    "cer": "Wrong, extra or missing",
}
_OF_LABEL_SETS = {"map": "Average precision of a label", "accuracy": "Every label of an image right"}


def rate_note(rate: Rate) -> str:
    """Return a rate's count and its 95% interval, such as '9 of 10; 55% to 99.7%'."""
    return f"{rate.counted}; {percent(rate.low)} to {percent(rate.high)}"


def explain_metric(metric: str, kind: AnswerKind | None = None) -> str:
    return (_OF_LABEL_SETS.get(metric) if kind == AnswerKind.LABELS else None) or _MEANINGS.get(metric, "")
