"""A run as one HTML file that needs nothing else, for a colleague or an archive."""

import base64
import io
from datetime import datetime
from pathlib import Path

import jinja2
from PIL import Image

from lenscast import storage
from lenscast.images import ImageError, read_image
from lenscast.runs import charts
from lenscast.runs.compare import setting_text, settings_of
from lenscast.runs.history import LOSS, RATE, VAL_LOSS, History
from lenscast.runs.run import Run
from lenscast.runtime import review
from lenscast.runtime.evaluation import Evaluation, Outcome
from lenscast_resources import FOLDER

REPORT, METRICS = "report.html", "metrics.csv"
_ERRORS_SHOWN = 12
_THUMBNAIL = 192  # pixels


def write_report(run: Run) -> Path:
    """Write `report.html` and `metrics.csv` in the run's folder, and return the report's path."""
    history = History(run)
    history.write_csv(run.folder / METRICS)
    storage.write_text(run.folder / REPORT, render_report(run, history))
    return run.folder / REPORT


def render_report(run: Run, history: History) -> str:
    record = run.record
    evaluation = run.evaluation() or Evaluation(samples=0, metrics=record.metrics)
    intensity = getattr(record.signature and record.signature.input, "intensity", None)
    errors = review.worst_errors(evaluation)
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
        charts=[chart for chart in _charts(history, evaluation) if chart],
        area=charts,
        error_count=len(errors),
        errors=[(error, Path(error.file).name, _thumbnail(error, intensity)) for error in errors[:_ERRORS_SHOWN]],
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


def _thumbnail(outcome: Outcome, intensity: tuple[int, int] | None) -> str | None:
    """As a data URL. A row of a table has none, and nor has an image that is gone."""
    try:
        picture = Image.fromarray(read_image(outcome.file, intensity, _THUMBNAIL))
    except ImageError:
        return None
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=82)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
