"""A model's answers for files and folders."""

from collections.abc import Callable, Iterator, Sequence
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
from lenscast.runtime.signature import Prepared, TableInput
from lenscast.sample import Value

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
    named = set(paths)
    files = [file for file in files_in(paths, SUFFIXES, "images") if file in named or not is_written(file, masks)]
    size = 1 if spec.tiles else _BATCH  # one picture's tiles may take hundreds of MB

    def prepare(batch: Sequence[Path]) -> list[tuple[Path, Prepared | ImageError]]:
        prepared: list[tuple[Path, Prepared | ImageError]] = []
        for file in batch:
            try:
                prepared.append((file, spec.prepare(file)))
            except ImageError as error:
                prepared.append((file, error))
        return prepared

    answers: list[dict[str, Any]] = []
    mask_files = MaskFiles(masks, len(files))
    with closing(
        ordered_map(prepare, (files[at : at + size] for at in range(0, len(files), size)), cores())
    ) as batches:
        for batch in batches:
            progress("Predicting", len(answers), len(files))
            for file, error in batch:
                if isinstance(error, ImageError):
                    if file in named or not skipped:
                        raise error
                    skipped(error)
            if good := {file: inputs for file, inputs in batch if not isinstance(inputs, ImageError)}:
                decoded = model.answers(list(good.values()), threshold)
                answers += [
                    mask_files.stored({"file": str(file), **answer}) for file, answer in zip(good, decoded, strict=True)
                ]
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
