"""A pipeline's answers for files and folders."""

from collections.abc import Callable, Sequence
from pathlib import Path

from lenscast.datasets.parallel import cores, ordered_map
from lenscast.errors import LenscastError
from lenscast.images import ImageError
from lenscast.progress import Progress
from lenscast.runtime.files import files_in, image_answers, rows_in
from lenscast.runtime.table_input import TableInput
from lenscast.serve.call import OpFailed
from lenscast.serve.findings import Answer
from lenscast.serve.pipeline import Pipeline


def pipeline_answers(
    pipeline: Pipeline,
    paths: Sequence[Path],
    threshold: float | None,
    progress: Progress,
    skipped: Callable[[LenscastError], object] | None,
    masks: Path | None,
) -> list[Answer]:
    if pipeline.takes_rows:
        return [
            {"file": str(file), "row": number, **pipeline.predict(row, threshold)}
            for file in files_in(paths, {".csv", ".tsv"}, "CSV files")
            for number, row in rows_in(file, _columns_of(pipeline)).items()
        ]

    def answer(file: Path) -> Answer | ImageError:
        try:
            return pipeline.predict(file, threshold)
        except ImageError as error:
            return error
        except OpFailed as error:
            raise OpFailed(f"{file}: {error}", error.step) from error

    return image_answers(lambda files: ordered_map(answer, files, cores()), paths, progress, skipped, masks)


def _columns_of(pipeline: Pipeline) -> TableInput:
    """Those that any of its models needs."""
    inputs = [each.input for each in pipeline.signatures if isinstance(each.input, TableInput)]
    return TableInput(
        numbers={name: scale for each in inputs for name, scale in each.numbers.items()},
        categories={name: known for each in inputs for name, known in each.categories.items()},
    )
