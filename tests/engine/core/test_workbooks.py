import csv
import datetime
import zipfile

import openpyxl
import pytest

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.core.tables.table import Table
from lenscast.core.tables.workbook import sheets_in


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def prices(count, start=0):
    return [["size", "price"], *([size, 3 * size] for size in range(start, start + count))]


def test_a_workbook_reads_as_the_csv_file_of_its_cells(tmp_path):
    rows = [
        ["Wear of the presses"],
        [],
        [None, "day", "load", "gap", "oiled", "note"],
        [None, datetime.date(2024, 3, 5), 3.0, 1.234, True, " new "],
        [],
        [None, datetime.datetime(2024, 3, 6, 14, 30), 12, 0.5, False, None],
        [None, datetime.date(2024, 3, 7), 4, "#N/A", True, "007"],
    ]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([str(c).upper() if isinstance(c, bool) else c for c in row] for row in rows)
    book, text = Table(workbook(tmp_path / "a.XLSX", Data=rows)), Table(tmp_path / "a.csv")
    assert book.columns == ["day", "load", "gap", "oiled", "note"]
    assert list(book.rows(defaults={"gap": None, "note": None})) == list(
        text.rows(defaults={"gap": None, "note": None})
    )
    assert [(row.number, row.cells[1]) for row in book.cells()] == [(4, "3"), (6, "12"), (7, "4")]


def test_a_number_keeps_its_point_among_texts_with_decimal_commas(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["a", "b"], [1.234, 1], ["2,5", 2]])
    assert [row["a"] for row in Table(path).rows()] == [1.234, 2.5]


def test_a_cell_merged_over_rows_stands_for_each(tmp_path):
    book = openpyxl.Workbook()
    for row in ["image", "label"], ["a.png", "ok"], ["b.png"], ["c.png", "dent"]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "a.xlsx")
    assert [row["label"] for row in Table(tmp_path / "a.xlsx").rows()] == ["ok", "ok", "dent"]


def test_an_opendocument_sheet(tmp_path):
    def row(*cells):
        kinds = (f'"float" office:value="{c}">' if isinstance(c, int) else '"string">' for c in cells)
        inner = (
            f"<table:table-cell office:value-type={k}<text:p>{c}</text:p>" for k, c in zip(kinds, cells, strict=True)
        )
        return f"<table:table-row>{'</table:table-cell>'.join(inner)}</table:table-cell></table:table-row>"

    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f'<table:table table:name="A">{row("size", "town")}{row(3, "Ely")}</table:table>'
        )
    assert list(Table(tmp_path / "a.ods").rows()) == [{"size": 3, "town": "Ely"}]


def test_the_choice_among_sheets(tmp_path):
    notes, towns = [["Read me"], ["Made in May"]], [["town", "code"], ["Ely", 1]]
    path = workbook(tmp_path / "a.xlsx", Notes=notes, Empty=[], May=prices(2), June=prices(3), hidden=towns)
    assert [sheet.name for sheet in sheets_in(path)] == ["Notes", "May", "June"]
    assert len(list(Table(path).rows())) == 5
    path = workbook(tmp_path / "b.xlsx", Towns=towns, May=prices(2))
    assert Table(path, having=["Size"]).columns == ["size", "price"]
    with pytest.raises(LenscastError, match="different tables in its sheets 'Towns', 'May'"):
        Table(path)
    with pytest.raises(LenscastError, match=r"No sheet .* has the columns age"):
        Table(path, having=["age"])


def test_sheets_are_imported_as_files_of_their_names_would_be(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Notes=[["x", "x"], [1, 2]], Train=prices(30), Val=prices(8, 50))
    project = lenscast.import_data(path, tmp_path / "project", target="price")
    assert project.index.split_counts() == {"train": 30, "val": 8}
    assert [each.path for each in project.index.skipped()] == [f"{path}, sheet 'Notes'"]


def test_two_tables_with_the_target_are_not_chosen_between(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Old=prices(9), New=[["age", "price"], *prices(9)[1:]])
    with pytest.raises(LenscastError, match=r"'Old' and 'New' .* both have the column 'price'"):
        lenscast.import_data(path, tmp_path / "project", target="price")


@pytest.mark.parametrize("cut", [0, 10, 2000])
def test_a_damaged_workbook_is_named(tmp_path, cut):
    path = workbook(tmp_path / "a.xlsx", Data=prices(3))
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(LenscastError, match=r"a\.xlsx cannot be read as a workbook"):
        Table(path)


def test_a_stray_cell_in_the_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "size", 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(LenscastError, match="column XFD and row 1,048,576"):
        Table(tmp_path / "a.xlsx")
