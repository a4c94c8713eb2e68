"""Short descriptions of exports, for labels and tables."""

from collections.abc import Sequence

from lenscast.cast.destinations import ExportChoice
from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.core.wording import listed
from lenscast.runtime.metrics.review import metric_text
from lenscast_ui.formatting import file_size

VERDICTS = {  # the words, and their tone
    "verified": ("Verified", "success"),
    "unproven": ("Not proven", "warning"),
    "converted": ("Converted", "warning"),
    "failed": ("Failed", "error"),
}


def title_of(*picks: ExportChoice | Exported) -> str:
    """As in 'ONNX FP32 and INT8, NCNN FP16'."""
    precisions: dict[str, list[str]] = {}
    for pick in picks:
        title = TARGETS[pick.target].title if pick.target in TARGETS else pick.target
        precisions.setdefault(title, []).append(pick.precision.upper())
    return ", ".join(f"{title} {listed(names)}" for title, names in precisions.items())


def describe_target(target: str) -> str:
    return TARGETS[target].description + ("" if TARGETS[target].tested else " We have not run it.")


def shown_metric(metric: str, results: Sequence[Exported]) -> str:
    """Return the main metric, or another if no result has it, as AUROC is missing without bad pictures."""
    measured = [name for result in results for name in result.metrics]
    metric = (results[0].metric if results else "") or metric  # the project's task may have changed since
    return metric if metric in measured or not measured else measured[0]


def score_text(metrics: dict[str, float], metric: str) -> str:
    return metric_text(metric, metrics[metric]) if metric in metrics else "–"


def latency_text(result: Exported) -> str:
    return "–" if result.latency_ms is None else milliseconds(result.latency_ms)


def milliseconds(latency: float) -> str:
    return f"{latency:,.{2 if latency < 1 else 1}f} ms"


def table_cells(result: Exported, metric: str) -> list[str]:
    """Target, verdict, metric, latency and size."""
    size = file_size(result.bytes) if result.bytes else "–"
    return [
        title_of(result),
        VERDICTS[result.status][0],
        score_text(result.metrics, metric),
        latency_text(result),
        size,
    ]
