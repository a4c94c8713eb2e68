"""Runs a pipeline on files and folders, for `predict`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lenscast.core.images import ImageError
from lenscast.core.parallel import cores, ordered_map
from lenscast.core.progress import Progress
from lenscast.labels.sample import Value
from lenscast.runtime.predict_files import ImagePage, SkipCallback, image_answers, row_answers
from lenscast.runtime.tables.inputs import TableInput
from lenscast.runtime.tables.rows import merge_inputs
from lenscast.serve.context import OpError
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.state import AnswerDict


def pipeline_answers(
    pipeline: Pipeline,
    paths: Sequence[Path],
    threshold: float | None,
    progress: Progress,
    skipped: SkipCallback,
    masks: Path | None,
) -> list[AnswerDict]:
    def answers(rows: Sequence[dict[str, Value]]) -> Iterator[AnswerDict]:
        return (pipeline.predict(row, threshold) for row in rows)

    if pipeline.takes_rows:
        spec = merge_inputs(each.input for each in pipeline.signatures if isinstance(each.input, TableInput))
        return row_answers(answers, spec, paths, progress, skipped)

    def answer(image: ImagePage) -> AnswerDict | ImageError:
        file, source = image
        try:
            return source if isinstance(source, ImageError) else pipeline.predict(source, threshold)
        except ImageError as error:
            return error
        except OpError as error:
            raise OpError(f"{file}: {error}", error.step) from error

    return image_answers(lambda images: ordered_map(answer, images, cores()), paths, progress, skipped, masks)
