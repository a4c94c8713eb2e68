"""A CSV file for each split."""

from collections.abc import Iterator

from lenscast.core.tables.cells import Cell
from lenscast.core.tables.writing import write_csv
from lenscast.datasets.writers.job import Job


def write(job: Job) -> None:
    columns, total = list(job.project.details["columns"]), job.project.index.count()

    def rows(split: str) -> Iterator[list[Cell]]:
        for record in job.project.index.records(split):
            job.written += 1
            job.progress("Writing rows", job.written, total)
            cells = map((record.values or {}).get, columns)
            yield [
                int(cell) if isinstance(cell, float) and abs(cell) < 1e15 and cell.is_integer() else cell
                for cell in cells
            ]

    for split in job.project.index.split_counts():
        write_csv(job.folder / f"{split}.csv", columns, rows(split))
