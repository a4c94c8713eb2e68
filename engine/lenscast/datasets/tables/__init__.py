"""CSV files and workbooks as people and spreadsheets save them, read a row at a time."""

from lenscast.datasets.tables.cells import Cell as Cell
from lenscast.datasets.tables.table import TABLES as TABLES
from lenscast.datasets.tables.table import Row as Row
from lenscast.datasets.tables.table import Table as Table
from lenscast.datasets.tables.workbook import WORKBOOKS as WORKBOOKS
from lenscast.datasets.tables.workbook import Sheet as Sheet
from lenscast.datasets.tables.workbook import sheets_in as sheets_in
from lenscast.datasets.tables.writing import write_csv as write_csv
