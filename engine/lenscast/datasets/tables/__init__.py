"""CSV as people and spreadsheets save it, read a row at a time."""

from lenscast.datasets.tables.cells import Cell as Cell
from lenscast.datasets.tables.table import Row as Row
from lenscast.datasets.tables.table import Table as Table
from lenscast.datasets.tables.writing import write_csv as write_csv
