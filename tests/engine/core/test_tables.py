import csv
import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lenscast.core import text_files
from lenscast.core.errors import LenscastError
from lenscast.core.tables.table import Table
from lenscast.core.tables.writing import write_csv

CLEAN = "part,width,count\nbolt,1.5,3\nnüt,1234.25,-4\npin,2.125,5\n"
ROWS = [
    {"part": "bolt", "width": 1.5, "count": 3},
    {"part": "nüt", "width": 1234.25, "count": -4},
    {"part": "pin", "width": 2.125, "count": 5},
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "double spaced": CLEAN.replace("\n", "\r\r\n"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "decimal commas": GERMAN,
    "grouped decimal commas": GERMAN.replace("1234", "1.234"),
    "grouped by spaces": GERMAN.replace("1234", "1\u202f234"),
    "grouped": CLEAN.replace("1234.25", '"1,234.25"'),
    "money": CLEAN.replace("1234.25", '"$1,234.25"').replace("-4", "(4)").replace("1.5", "150%"),
    "real minus": CLEAN.replace("-", "−"),
    "trailing minus": CLEAN.replace("-4", "4-"),
    "declared": "sep=;\n" + GERMAN,
    "blank rows": "\n" + CLEAN.replace("3\n", "3\n,,\n \n") + ",,\n",
    "title": "Parts, week 3\nExported,2026\n\n" + CLEAN,
    "padded title": "Parts, March, line 2;;\n;;\n" + GERMAN,
    "title as wide as the table": "Parts, March, line two\n\n" + CLEAN,
    "starts at B2": ",,,,\n" + "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "units": CLEAN.replace("count\n", "count\n,mm,pieces\n"),
    "a sign as the unit": CLEAN.replace("count\n", "count\n,$,-\n"),
    "full width": CLEAN.replace("1.5", "１．５").replace("-4", "－４"),
    "ruled": CLEAN.replace("count\n", "count\n---,-,-\n"),
    "total": CLEAN + "Total,1237.875,4\n",
    "joined files": CLEAN.replace("pin", "part,width,count\npin"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="täble [1].csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


def values(path, **options):
    return [list(row.values()) for row in Table(path, **options).rows()]


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, text):
    assert list(Table(saved(text)).rows()) == ROWS


def test_gzip(saved):
    assert list(Table(saved(gzip.compress(CLEAN.encode()), "a.csv.gz")).rows()) == ROWS


@pytest.mark.parametrize(
    ("text", "header", "first"),
    [
        ("1,5;2,5\n3,5;4,5\n", False, ["1,5", "2,5"]),
        ("a.jpg,cat\nb.jpg,dog\n", False, ["a.jpg", "cat"]),
        ("a.jpg,\nb.jpg,dog\nc.jpg,cat\n", False, ["a.jpg", ""]),
        ("My labels\na.jpg,cat\nb.jpg,dog\n", False, ["a.jpg", "cat"]),
        ("x1,cat\nx2,dog\nx3,cat\n", False, ["x1", "cat"]),
        ("1,NA\n2,3\n4,5\n", False, ["1", "NA"]),
        ("id,label\nx1,cat\nx2,dog\n", True, ["x1", "cat"]),
        ("file,tags\na.jpg,x;y\nb.jpg,y;z\n", True, ["a.jpg", "x;y"]),
        (",value\n0,5\n1,6\n", True, ["0", "5"]),
        ("size,2024,2025\n1,2,3\n4,5,6\n", True, ["1", "2", "3"]),
        ("note\na;b\nc\nd\n", True, ["a;b"]),
        ("a,b,c\n1,2\n3,4\n5,6,7\n", True, ["1", "2", ""]),
    ],
)
def test_the_header_is_told_from_data(saved, text, header, first):
    table = Table(saved(text))
    assert (table.has_header, next(table.cells()).cells) == (header, first)


def test_what_is_given_is_not_guessed(saved):
    assert Table(saved("0,1\n5,6\n"), header=True).columns == ["0", "1"]
    assert values(saved("a,b\nc,d\n"), header=False) == [["a", "b"], ["c", "d"]]
    assert list(Table(saved("1 2\n"), names=["x", "y"], delimiter=" ").rows()) == [{"x": 1, "y": 2}]
    assert values(saved("a;b\n1,234;x\n"), decimal=",") == [[1.234, "x"]]
    assert values(saved("a;b\n1,234;x\n"), decimal=".") == [[1234, "x"]]
    assert values(saved("a;b\n1.234;x\n"), decimal=",") == [[1234, "x"]]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("a;b\n1,234;x\n0,5;y\n", 1.234),
        ("a;b\n1.234;0,5\n", 1234),
        ('a,b\n"1,234",0.5\n', 1234),
        ("a,b\n1.234,x\n", 1.234),
    ],
)
def test_other_numbers_settle_an_ambiguous_one(saved, text, number):
    assert values(saved(text))[0][0] == number


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('a,b\n7,x\n"1,234",y\n', "row 3, column 'a': '1,234' could mean 1234 or 1.234"),
        ("a;b\n1.234;x\n", "could mean"),
        ("price\n1,5\n2,25\n", "one column with decimal commas"),
        ("Title\n\na,b\n1,2\n3,\n", "row 5, column 'b': the cell is blank"),
        ("a,b\n1,2\n3,n/a\n", "row 3, column 'b': the cell is blank"),
        ("a,b\n" + "1,2\n" * 6 + "1,2x\n", "row 8, column 'b': '2x' is not a number"),
        ("a,b\n" + "1,2\n" * 6 + "1,1e999\n", "is not a number"),
        ("a,b\n" + "1,2\n" * 2000 + "1,2.5\n", "row 2002, column 'b': '2.5' is not a whole number"),
        ("a,b\n1,2\n1,2\n1,2,3\n", "row 4 has a cell outside"),
        ('a,b\n1,x\n2,"y\n3,z\n', "row 3 is not valid CSV"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        ("\n,,\n", "is empty"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_with_its_file(saved, text, words):
    with pytest.raises(LenscastError, match=words) as caught:
        values(saved(text))
    assert "täble [1].csv" in str(caught.value)


def test_an_endless_line_is_refused(saved, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LINE", 100)
    with pytest.raises(LenscastError, match="a line of over 100"):
        Table(saved("a" * 1000))


def test_types_defaults_and_selection(saved):
    table = Table(saved("code,n,x,land\n007,1,,NA\n012,,2.5,\n013,2,1,DE\n"))
    assert table.infer_types() == {"code": str, "n": int, "x": float, "land": str}
    rows = list(table.rows({"Code": int}, {"n": 0.5, "x": None, "land": "?"}))
    assert rows[:2] == [{"code": 7, "n": 1, "x": None, "land": "NA"}, {"code": 12, "n": 0.5, "x": 2.5, "land": "?"}]
    assert list(table.rows(select=["code"])) == [{"code": "007"}, {"code": "012"}, {"code": "013"}]
    with pytest.raises(LenscastError, match="Did you mean 'land'"):
        table.decoder(defaults={"lnad": ""})
    with pytest.raises(LenscastError, match="cannot be its default"):
        table.decoder({"n": int}, {"n": 0.5})


def test_shards_match_by_column_name(saved):
    first, second = saved("a,b\n1,2\n", "1.csv"), saved("B;A\n4,5;3\n", "2.csv")
    assert list(Table([first, second]).rows()) == [{"a": 1, "b": 2}, {"a": 3, "b": 4.5}]
    with pytest.raises(LenscastError, match=r"3\.csv has the columns a, c"):
        Table([first, saved("a,c\n1,2\n", "3.csv")])


def test_written_text_cannot_be_a_formula(tmp_path):
    texts = ["=1+1", "+a", "-a", "@a", "\t=a", "'=a", "plain"]
    write_csv(tmp_path / "a.csv", ["=text", "n"], [[text, -1.5] for text in texts])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        stored = list(csv.reader(file))
    assert [row[0][0] for row in stored] == [*"'''''''p"]
    assert stored[1][1] == "-1.5"
    assert list(Table(tmp_path / "a.csv").rows()) == [{"=text": text, "n": -1.5} for text in texts]


texts = st.text("ab1é=+-@'\",;|\t\n ", min_size=1).map(str.strip).filter(bool)
rows = st.tuples(st.integers(-(10**17), 10**17), st.floats(allow_nan=False, allow_infinity=False), st.none() | texts)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(rows, min_size=1, max_size=8))
def test_written_rows_come_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    write_csv(path, ["n", "x", "text"], rows)
    assert [tuple(row.values()) for row in Table(path).rows({"text": str}, {"text": None})] == rows


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from([*'a1.,,;\t"\n\n\r -\0', "1,234", "total", "sep=", "NA"]), max_size=30).map("".join))
def test_any_text_gives_rows_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    try:
        table = Table(path)
        assert all(list(row) == table.columns for row in table.rows(defaults=dict.fromkeys(table.columns)))
    except LenscastError as error:
        assert "any.csv" in str(error)


def test_housing(shared_data):
    rows = list(Table(shared_data / "housing" / "housing.csv").rows(defaults={"total_bedrooms": None}))
    assert (len(rows), sum(row["total_bedrooms"] is None for row in rows)) == (20640, 207)


@pytest.mark.parametrize(("cell", "kind"), [("250 000", int), ("$1,250,000", int), ("12.0", float), ("0.0", float)])
def test_grouping_does_not_make_a_whole_number_a_fraction(saved, cell, kind):
    assert Table(saved(f"price;town\n{cell};Ely\n")).infer_types()["price"] is kind
