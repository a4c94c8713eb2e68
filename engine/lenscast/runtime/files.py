"""A model's answers for files and folders."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.parallel import cores, ordered_map
from lenscast.datasets.tables import Table
from lenscast.errors import LenscastError
from lenscast.images import SUFFIXES, ImageError
from lenscast.progress import Progress
from lenscast.runtime.model import Model
from lenscast.runtime.pictures import MaskFiles, is_written
from lenscast.runtime.prepared import Prepared
from lenscast.runtime.table_input import TableInput
from lenscast.sample import Value

Result = dict[str, Any] | ImageError

_BATCH = 8


def answers_for(
    model: Model,
    paths: Sequence[Path],
    threshold: float | None,
    progress: Progress,
    skipped: Callable[[LenscastError], object] | None,
    masks: Path | None,
) -> list[dict[str, Any]]:
    spec = model.signature.input
    if isinstance(spec, TableInput):
        return [
            answer
            for file in files_in(paths, {".csv", ".tsv"}, "CSV files")
            for answer in _rows(model, spec, file, progress)
        ]
    size = 1 if spec.tiles else _BATCH  # one picture's tiles may take hundreds of MB

    def prepare(batch: Sequence[Path]) -> list[Prepared | ImageError]:
        prepared: list[Prepared | ImageError] = []
        for file in batch:
            try:
                prepared.append(spec.prepare(file))
            except ImageError as error:
                prepared.append(error)
        return prepared

    def results(files: Sequence[Path]) -> Generator[Result, None, None]:
        chunks = (files[at : at + size] for at in range(0, len(files), size))
        with closing(ordered_map(prepare, chunks, cores())) as batches:
            for batch in batches:
                good = [each for each in batch if not isinstance(each, ImageError)]
                decoded = iter(model.answers(good, threshold) if good else ())
                yield from (each if isinstance(each, ImageError) else next(decoded) for each in batch)

    return image_answers(results, paths, progress, skipped, masks)


def image_answers(
    results: Callable[[Sequence[Path]], Generator[Result, None, None]],
    paths: Sequence[Path],
    progress: Progress,
    skipped: Callable[[LenscastError], object] | None,
    masks: Path | None,
) -> list[dict[str, Any]]:
    """`results` gives one for each image that is found under the paths, in order."""
    named = set(paths)
    files = [file for file in files_in(paths, SUFFIXES, "images") if file in named or not is_written(file, masks)]
    answers, mask_files = [], MaskFiles(masks, len(files))
    with closing(results(files)) as each:
        for number, (file, result) in enumerate(zip(files, each, strict=True)):
            progress("Predicting", number, len(files))
            if not isinstance(result, ImageError):
                answers.append(mask_files.stored({"file": str(file), **result}))
            elif file in named or not skipped:
                raise result
            else:
                skipped(result)
    return answers


def files_in(paths: Sequence[Path], suffixes: set[str] | frozenset[str], kind: str) -> list[Path]:
    found: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise LenscastError(f"{path} does not exist.")
        found.update((path / name for name in Tree(path).ending(*suffixes)) if path.is_dir() else [path])
    if not found:
        raise LenscastError(f"There are no {kind} in {', '.join(map(str, paths))}.")
    return sorted(found, key=str)


def rows_in(file: Path, spec: TableInput) -> dict[int, dict[str, Value]]:
    """The cells that a model needs, by the number of their row."""
    table, kinds = Table(file), {**dict.fromkeys(spec.numbers, float), **dict.fromkeys(spec.categories, str)}
    decode, rows = table.decoder(kinds, dict.fromkeys(kinds), list(kinds)), list(table.cells())
    if not rows:
        raise LenscastError(f"{file} has no rows.")
    spelt = {name: table.column(name) for name in kinds}
    return {
        row.number: {name: cells[column] for name, column in spelt.items()}
        for row, cells in zip(rows, map(decode, rows), strict=True)
    }


def _rows(model: Model, spec: TableInput, file: Path, progress: Progress) -> Iterator[dict[str, Any]]:
    rows = rows_in(file, spec)
    answers = model.decoder.answers(model.outputs(list(rows.values()), progress), [(0, 0)] * len(rows))
    for number, answer in zip(rows, answers, strict=True):
        yield {"file": str(file), "row": number, **answer}
