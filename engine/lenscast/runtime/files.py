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
from lenscast.runtime.signature import Prepared, TableInput

_BATCH = 8


def answers_for(
    model: Model,
    paths: Sequence[Path],
    threshold: float | None,
    progress: Progress,
    skipped: Callable[[LenscastError], object] | None,
) -> list[dict[str, Any]]:
    spec = model.signature.input
    if isinstance(spec, TableInput):
        return [
            answer
            for file in _files(paths, {".csv", ".tsv"}, "CSV files")
            for answer in _rows(model, spec, file, progress)
        ]
    files, named = _files(paths, SUFFIXES, "images"), set(paths)

    def prepare(batch: Sequence[Path]) -> list[tuple[Path, Prepared | ImageError]]:
        prepared: list[tuple[Path, Prepared | ImageError]] = []
        for file in batch:
            try:
                prepared.append((file, spec.prepare(file)))
            except ImageError as error:
                prepared.append((file, error))
        return prepared

    answers: list[dict[str, Any]] = []
    with closing(
        ordered_map(prepare, (files[at : at + _BATCH] for at in range(0, len(files), _BATCH)), cores())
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
                answers += [{"file": str(file), **answer} for file, answer in zip(good, decoded, strict=True)]
    return answers


def _files(paths: Sequence[Path], suffixes: set[str] | frozenset[str], kind: str) -> list[Path]:
    found: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise LenscastError(f"{path} does not exist.")
        found.update((path / name for name in Tree(path).ending(*suffixes)) if path.is_dir() else [path])
    if not found:
        raise LenscastError(f"There are no {kind} in {', '.join(map(str, paths))}.")
    return sorted(found, key=str)


def _rows(model: Model, spec: TableInput, file: Path, progress: Progress) -> Iterator[dict[str, Any]]:
    table, kinds = Table(file), {**dict.fromkeys(spec.numbers, float), **dict.fromkeys(spec.categories, str)}
    decode, rows = table.decoder(kinds, dict.fromkeys(kinds), list(kinds)), list(table.cells())
    if not rows:
        raise LenscastError(f"{file} has no rows.")
    spelt = {name: table.column(name) for name in kinds}
    items: list[Any] = [{name: cells[column] for name, column in spelt.items()} for cells in map(decode, rows)]
    answers = model.decoder.answers(model.outputs(items, progress), [(0, 0)] * len(items))
    for row, answer in zip(rows, answers, strict=True):
        yield {"file": str(file), "row": row.number, **answer}
