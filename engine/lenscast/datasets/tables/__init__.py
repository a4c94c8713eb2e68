"""CSV as people and spreadsheets save it, read a row at a time."""

from lenscast.datasets.tables.cells import Cell
from lenscast.datasets.tables.table import Row, Table
from lenscast.datasets.tables.writing import write_csv

__all__ = ["Cell", "Row", "Table", "write_csv"]
