"""Scores a pipeline that finds lines of text, as one model that does the same is scored."""

from collections.abc import Iterable
from typing import Any

from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress, silent
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, AnswerKind, LabelKind, first_task_with
from lenscast.runtime.decoders.answers import Instance
from lenscast.runtime.decoders.tiles import roi_window
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.evaluator import image_size, stored_score
from lenscast.runtime.metrics.marks import instance_mark
from lenscast.runtime.metrics.text_detection import line_outcome
from lenscast.runtime.model import Input, Model
from lenscast.runtime.reading import judge_texts
from lenscast.runtime.signature import ImageInput, Signature, decoder_for
from lenscast.serve.ops.models import bundle_of, is_onnx_file
from lenscast.serve.pipeline import Pipeline


class PipelineModel(Model):
    """It has no network of its own, so it only predicts and evaluates. Its source is its first bundle."""

    def __init__(self, pipeline: Pipeline) -> None:
        if (lines := pipeline.nodes[-1].schema.lists.get("lines")) is None:
            raise LenscastError(
                f"Only a pipeline that finds lines of text can be scored, and '{pipeline.name}' finds none. "
                "Name one of its bundles."
            )
        steps = [node.step for node in pipeline.nodes if node.step.model and not is_onnx_file(node.step.model)]
        self._pipeline, self._reads = pipeline, "text" in lines
        self.source = next((step.model for step in steps), None)
        bundles = [each for bundle in map(bundle_of, steps) for each in (bundle, bundle.recognizer()) if each]
        kinds = {TASKS[each.manifest.task].answer: each.manifest for each in bundles}
        self._match_case = AnswerKind.TEXT in kinds and kinds[AnswerKind.TEXT].details.match_case
        self._region = getattr(bundles[0].manifest.input, "region", None) if bundles else None
        unused = ImageInput(width=1, height=1, mean=(0, 0, 0), std=(1, 1, 1))
        self.signature = Signature(task=first_task_with(LabelKind.TEXT_LINES), input=unused, thresholds={"score": 0})
        self.decoder = decoder_for(self.signature)

    def predict(self, item: Input, threshold: float | None = None) -> dict[str, Any]:
        return self._pipeline.predict(item, threshold)

    def evaluate(self, records: Iterable[Record], progress: Progress = silent) -> Evaluation:
        labelled, outcomes = list(filter(self.evaluator.is_labelled, records)), []
        if not labelled:
            raise LenscastError("There are no labelled samples to score.")
        for done, record in enumerate(labelled):
            progress("Scoring", done, len(labelled))
            found = [
                instance_mark(line).model_copy(update={"text": line.text, "score": stored_score(line.score or 0)})
                for line in map(Instance.from_dict, self.predict(record.path)["lines"])
            ]
            outcomes.append(line_outcome(record, roi_window(self._region, *image_size(record)), found))
            if self._reads:
                judge_texts(outcomes[-1], record, self._match_case)
        return self.evaluator.at_threshold(Evaluation(samples=len(labelled), metrics={}, outcomes=outcomes), 0)
