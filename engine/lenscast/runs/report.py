"""Writes a run's report as one self-contained HTML file with SVG charts."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from lenscast.core import storage
from lenscast.core.images import ImageError, read_header, read_image
from lenscast.core.intensity_range import Intensity
from lenscast.runs.compare import setting_text, settings_of
from lenscast.runs.cross_validation import no_skill_of
from lenscast.runs.history import LOSS, RATE, VAL_LOSS, History
from lenscast.runs.holdout import validation_of
from lenscast.runs.run import Run
from lenscast.runs.threshold import threshold_evaluation
from lenscast.runtime.drawing import Skeleton, draw_outcome
from lenscast.runtime.metrics import review
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.metrics.inspection import InspectionCurve, has_alarms
from lenscast.runtime.metrics.marks import VERDICT_COLOURS
from lenscast.runtime.metrics.review import metric_text, number_text
from lenscast.runtime.signature import Details
from lenscast_resources import FOLDER

_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 444, 12, 214  # of the plotting area, in a picture of 460 by 250
_MAX_POINTS = 600

Points = NDArray[np.float64]  # N, 2
REPORT, METRICS = "report.html", "metrics.csv"
_ERRORS_SHOWN = 12
_THUMBNAIL, _MARKED_THUMBNAIL = 192, 480  # pixels


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    x_title: str
    series: dict[str, list[list[float]]]  # positions in the picture
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    scatter: bool  # dots beside a diagonal, in place of lines


def curve_chart(title: str, curves: Mapping[str, tuple[ArrayLike, ArrayLike]], metric: str = "") -> Chart | None:
    """Lay out curves over steps, averaging long ones. Return None if there is nothing to draw."""
    series = {name: _downsample(points) for name, xy in curves.items() if len(points := _finite(*xy))}
    if not series:
        return None
    all_points = np.concatenate(list(series.values()))
    return _lay_out_chart(title, "Step", series, _ticks(all_points[:, 0], finest=1), _ticks(all_points[:, 1]), metric)


def unit_chart(title: str, x_title: str, curves: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Chart:
    """Lay out curves on axes that both run from 0 to 1."""
    ticks = _ticks(np.array([0.0, 1.0]))
    return _lay_out_chart(title, x_title, {name: _finite(*xy) for name, xy in curves.items()}, ticks, ticks, "recall")


def scatter_chart(title: str, x_title: str, x: ArrayLike, y: ArrayLike) -> Chart | None:
    """Lay out points on axes with the same scale."""
    points = _finite(x, y)
    if not len(points):
        return None
    ticks = _ticks(points.ravel())
    return _lay_out_chart(title, x_title, {"": points[:: math.ceil(len(points) / 1500)]}, ticks, ticks, scatter=True)


def _lay_out_chart(
    title: str,
    x_title: str,
    series: dict[str, Points],
    x: Sequence[float],
    y: Sequence[float],
    metric: str = "",
    scatter: bool = False,
) -> Chart:
    def to_x(values: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(values), (x[0], x[-1]), (_LEFT, _RIGHT)).round(1)

    def to_y(values: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(values), (y[0], y[-1]), (_BOTTOM, _TOP)).round(1)

    placed = {name: np.c_[to_x(points[:, 0]), to_y(points[:, 1])].tolist() for name, points in series.items()}
    x_ticks = list(zip(to_x(x).tolist(), map(number_text, x), strict=True))
    y_ticks = list(zip(to_y(y).tolist(), (metric_text(metric, value) for value in y), strict=True))
    return Chart(title, x_title, placed, x_ticks, y_ticks, scatter)


def _finite(x: ArrayLike, y: ArrayLike) -> Points:
    points = np.column_stack([np.asarray(x, float), np.asarray(y, float)])
    return points[np.isfinite(points).all(1)]


def _downsample(points: Points) -> Points:
    if len(points) <= _MAX_POINTS:
        return points
    return np.array([part.mean(0) for part in np.array_split(points, _MAX_POINTS)])


def _ticks(values: NDArray[np.float64], finest: float = 0) -> list[float]:
    """Return round tick values that span the values."""
    low, high = float(values.min()), float(values.max())
    if math.isclose(low, high):
        low -= abs(low) / 10 or 1
    rough = max((high - low) / 5, finest)
    unit = 10.0 ** math.floor(math.log10(rough))
    gap = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= rough)
    return [number * gap for number in range(math.floor(low / gap), math.ceil(high / gap) + 1)]


def write_report(run: Run) -> Path:
    """Write `report.html` and `metrics.csv` in the run's folder, and return the report's path."""
    history = History(run)
    history.write_csv(run.folder / METRICS)
    storage.write_text(run.folder / REPORT, render_report(run, history))
    return run.folder / REPORT


def render_report(run: Run, history: History) -> str:
    record = run.record
    evaluation = validation_of(run) or Evaluation(samples=0, metrics=record.metrics)
    intensity = getattr(record.signature and record.signature.input, "intensity", None)
    errors = review.worst_errors(evaluation)
    marked, details = review.has_marks(evaluation), record.signature.details if record.signature else Details()
    unseen = threshold_evaluation(run)
    inspected = unseen and (details.good or has_alarms(unseen))
    tradeoff = InspectionCurve(unseen, details.good, details.rules) if unseen and inspected else None
    threshold = record.signature.thresholds.get("score", evaluation.threshold) if record.signature else None
    unused = "wrong class" if "misread" in evaluation.errors else "misread"  # the two have one colour
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(REPORT).render(
        name=run.name,
        project=run.project_folder.name.removesuffix(".lenscast"),
        created=datetime.fromisoformat(record.created).astimezone(),
        status=run.status if record.status == "running" else record.status,
        record=record,
        history=history,
        evaluation=evaluation,
        charts=[chart for chart in (*_charts(history, evaluation), _tradeoff_chart(tradeoff)) if chart],
        cut=tradeoff.at(threshold) if tradeoff and tradeoff.good and threshold is not None else None,
        rules=details.rules.sentences(),
        no_skill=no_skill_of(run),
        crossed=unseen if unseen and unseen.folds else None,
        colours={name: colour for name, colour in VERDICT_COLOURS.items() if name != unused} if marked else {},
        area={"LEFT": _LEFT, "RIGHT": _RIGHT, "TOP": _TOP, "BOTTOM": _BOTTOM},
        error_count=len(errors),
        errors=[
            (error, Path(error.file).name, _thumbnail(error, intensity, evaluation.threshold, details.skeleton))
            for error in errors[:_ERRORS_SHOWN]
        ],
        settings={key: setting_text(value) for key, value in sorted(settings_of(run).items())},
        review=review,
    )


def _charts(history: History, evaluation: Evaluation) -> list[Chart | None]:
    def chart(title: str, metric: str = "", **names: str) -> Chart | None:
        curves = {label: history.curves[name] for label, name in names.items() if name in history.curves}
        return curve_chart(title, {label: (c.steps, c.values) for label, c in curves.items()}, metric)

    metric = history.started.metric if history.started else ""
    numbers = [outcome for outcome in evaluation.outcomes if not isinstance(outcome.truth, str)]
    return [
        chart(review.metric_title(metric), metric, Validation=f"val_{metric}"),
        chart("Loss", Validation=VAL_LOSS, Training=LOSS),
        chart("Learning rate", Training=RATE),
        scatter_chart("Predicted against true", "True value", [o.truth for o in numbers], [o.answer for o in numbers]),
    ]


def _tradeoff_chart(tradeoff: InspectionCurve | None) -> Chart | None:
    if not (tradeoff and tradeoff.good and tradeoff.bad):
        return None
    thresholds = np.linspace(0.005, 1, 200)
    escapes, rejects = tradeoff.curves(thresholds)
    curves = {"Escapes": (thresholds, escapes), "False rejects": (thresholds, rejects)}
    return unit_chart("Inspection", "Threshold", curves)


def _thumbnail(
    outcome: Outcome, intensity: Intensity | None, threshold: float | None, skeleton: Skeleton
) -> str | None:
    """Return a data URL, or None for a table row or a missing image."""
    side = _MARKED_THUMBNAIL if outcome.labelled or outcome.found else _THUMBNAIL
    try:
        picture, header = Image.fromarray(read_image(outcome.file, intensity, side)), read_header(outcome.file)
    except ImageError:
        return None
    picture.thumbnail((side, side))
    draw_outcome(picture, picture.width / header.width, outcome, threshold, skeleton)
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=82)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
