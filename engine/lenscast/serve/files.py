"""A pipeline's answers for files and folders."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lenscast.datasets.parallel import cores, ordered_map
from lenscast.images import ImageError
from lenscast.progress import Progress
from lenscast.runtime.files import Picture, Skipping, image_answers, row_answers
from lenscast.runtime.table_input import TableInput
from lenscast.runtime.table_rows import columns_of
from lenscast.sample import Value
from lenscast.serve.call import OpFailed
from lenscast.serve.findings import Answer
from lenscast.serve.pipeline import Pipeline


def pipeline_answers(
    pipeline: Pipeline,
    paths: Sequence[Path],
    threshold: float | None,
    progress: Progress,
    skipped: Skipping,
    masks: Path | None,
) -> list[Answer]:
    def answers(rows: Sequence[dict[str, Value]]) -> Iterator[Answer]:
        return (pipeline.predict(row, threshold) for row in rows)

    if pipeline.takes_rows:
        spec = columns_of(each.input for each in pipeline.signatures if isinstance(each.input, TableInput))
        return row_answers(answers, spec, paths, progress, skipped)

    def answer(picture: Picture) -> Answer | ImageError:
        file, source = picture
        try:
            return source if isinstance(source, ImageError) else pipeline.predict(source, threshold)
        except ImageError as error:
            return error
        except OpFailed as error:
            raise OpFailed(f"{file}: {error}", error.step) from error

    return image_answers(lambda pictures: ordered_map(answer, pictures, cores()), paths, progress, skipped, masks)
