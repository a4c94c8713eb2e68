"""A run as one HTML file that needs nothing else, for a colleague or an archive."""

import base64
import io
from datetime import datetime
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from lenscast.core import storage
from lenscast.core.images import ImageError, Intensity, read_header, read_image
from lenscast.runs import charts
from lenscast.runs.compare import setting_text, settings_of
from lenscast.runs.history import LOSS, RATE, VAL_LOSS, History
from lenscast.runs.holdout import unseen_validation, validation_of
from lenscast.runs.run import Run
from lenscast.runtime.drawing import draw_outcome
from lenscast.runtime.metrics import review
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.metrics.inspection import Tradeoff, has_alarms
from lenscast.runtime.metrics.verdicts import VERDICT_COLOURS
from lenscast_resources import FOLDER

REPORT, METRICS = "report.html", "metrics.csv"
_ERRORS_SHOWN = 12
_THUMBNAIL, _MARKED_THUMBNAIL = 192, 480  # pixels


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
    marked, good = review.has_marks(evaluation), record.signature.details.good if record.signature else None
    unseen = unseen_validation(run) if evaluation.trained_on else evaluation
    tradeoff = Tradeoff(unseen, good) if unseen and (good or has_alarms(unseen)) else None
    threshold = record.signature.thresholds.get("score", evaluation.threshold) if record.signature else None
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
        colours=VERDICT_COLOURS if marked else {},
        area=charts,
        error_count=len(errors),
        errors=[
            (error, Path(error.file).name, _thumbnail(error, intensity, evaluation.threshold))
            for error in errors[:_ERRORS_SHOWN]
        ],
        settings={key: setting_text(value) for key, value in sorted(settings_of(run).items())},
        review=review,
    )


def _charts(history: History, evaluation: Evaluation) -> list[charts.Chart | None]:
    def chart(title: str, metric: str = "", **names: str) -> charts.Chart | None:
        curves = {label: history.curves[name] for label, name in names.items() if name in history.curves}
        return charts.curve_chart(title, {label: (c.steps, c.values) for label, c in curves.items()}, metric)

    metric = history.started.metric if history.started else ""
    numbers = [outcome for outcome in evaluation.outcomes if not isinstance(outcome.truth, str)]
    return [
        chart(review.metric_title(metric), metric, Validation=f"val_{metric}"),
        chart("Loss", Validation=VAL_LOSS, Training=LOSS),
        chart("Learning rate", Training=RATE),
        charts.scatter_chart(
            "Predicted against true", "True value", [o.truth for o in numbers], [o.answer for o in numbers]
        ),
    ]


def _tradeoff_chart(tradeoff: Tradeoff | None) -> charts.Chart | None:
    if not (tradeoff and tradeoff.good and tradeoff.bad):
        return None
    thresholds = np.linspace(0.005, 1, 200)
    escapes, rejects = tradeoff.curves(thresholds)
    curves = {"Escapes": (thresholds, escapes), "False rejects": (thresholds, rejects)}
    return charts.share_chart("Inspection", "Threshold", curves)


def _thumbnail(outcome: Outcome, intensity: Intensity | None, threshold: float | None) -> str | None:
    """As a data URL. A row of a table has none, and nor has an image that is gone."""
    side = _MARKED_THUMBNAIL if outcome.labelled or outcome.found else _THUMBNAIL
    try:
        picture, header = Image.fromarray(read_image(outcome.file, intensity, side)), read_header(outcome.file)
    except ImageError:
        return None
    picture.thumbnail((side, side))
    draw_outcome(picture, picture.width / header.width, outcome, threshold)
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=82)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
