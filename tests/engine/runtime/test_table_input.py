import datetime
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import lenscast
from lenscast.cast.bundle_files.templates import render
from lenscast.core.errors import LenscastError
from lenscast.core.tables.dates import infer_date_order, parse_date, parse_dates
from lenscast.core.tables.writing import write_csv
from lenscast.runs.history import History
from lenscast.runtime.tables.columns import fit_columns
from lenscast.runtime.tables.rows import read_model_rows
from lenscast.serve import Client
from support.servers import running

COLUMNS = ["serial", "day", "load", "oiled", "zone", "wear"]
ROW = {"day": "2024-04-03", "load": 3, "oiled": "true", "zone": "3"}
SAME = [
    {"day": "03/04/2024", "load": "3.0", "oiled": True, "zone": 3.0},
    {"day": datetime.date(2024, 4, 3), "load": np.float32(3), "oiled": np.True_, "zone": np.int64(3)},
    {"Day": "2024-04-03T02:00:00+02:00", "LOAD": " 3 ", "oiled": 1, "zone": " 3"},
    {"day": np.datetime64("2024-04-03", "ns"), "load": 3.0, "oiled": "Yes", "zone": "3.00"},
]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2024-03-15",
            "2024/3/15",
            "2024.03.15",
            "2024年3月15日",
            "15.03.2024",
            "15. 3. 2024",
            "3/15/24",
            "15-03-2024",
        ),
        *("15 Mar 2024", "15-MAR-24", "March 15, 2024", "Friday, 15th of March 2024", "2024-03-15T00:00:00.000Z"),
        *("3/15/2024 12:00 AM", "2024-03-14 7 pm -05:00", "15.03.2024, 00:00"),
    ],
)
def test_dates_as_people_write_them(text):
    assert parse_date(text) == datetime.datetime(2024, 3, 15)


@pytest.mark.parametrize(
    "text", ["1.4.12", "2024", "12", "10-20-30-40", "4711-01-02", "31/31/2024", "May", "3p", "1:2"]
)
def test_what_is_no_date(text):
    assert not parse_dates(text)


def test_a_column_tells_the_order_of_its_dates():
    assert infer_date_order(["03/04/2024", "13/04/2024"]) == "dmy"
    assert infer_date_order(["03/04/2024", "04/13/2024"], "dmy") == "mdy"
    assert infer_date_order(["03.04.2024", "05.04.2024"]) == "dmy"
    assert infer_date_order(["24-03-05", "24-04-17", "24-05-29"]) == "ymd"
    assert infer_date_order(["05/03/24", "17/04/24"]) == "dmy"
    assert infer_date_order(["2024-03-04", "04/04/2024"]) is None
    with pytest.raises(ValueError, match="different orders"):
        infer_date_order(["13/04/2024", "04/13/2024"])
    with pytest.raises(LenscastError, match="column 'day', '03/04/2024' could have the day or the month first"):
        fit_columns({"day": "text"}, [{"day": "03/04/2024"}, {"day": "05/04/2024"}])


def test_blanks_are_the_mean_and_codes_keep_apart():
    table = fit_columns({"a": "number", "b": "text"}, [{"a": a, "b": b} for a in (1, 3) for b in ("1.1", "1.10")])
    for blank in None, "", "NA", float("nan"):
        assert table.prepare({"a": blank, "b": "1.10"}).inputs.tolist() == [[0, 0, 1]]
    with pytest.raises(LenscastError, match="'a' should hold numbers"):
        table.prepare({"a": "1,234", "b": None})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng, rows = tmp_path_factory.mktemp("wear"), np.random.default_rng(0), []
    for serial in range(400):
        days, load, oiled, zone = rng.integers([360, 6, 2, 4]).tolist()
        day = f"{datetime.date(2024, 1, 1) + datetime.timedelta(days):%d/%m/%Y}"
        rows.append(
            [f"P{serial}", day, load, ("false", "true")[oiled], "X123"[zone], days + load + 40 * (oiled + zone)]
        )
    write_csv(folder / "wear.csv", COLUMNS, [*rows, ["P", "soon", 1, "true", "X", 1]])
    return lenscast.train(lenscast.import_data(folder / "wear.csv", folder / "project", target="wear"), "fast")


def test_dates_are_learnt_and_what_is_left_out_is_named(run):
    assert run.metrics["r2"] > 0.99
    assert "The column 'serial' is left out, since it holds text that never repeats." in History(run).notices
    assert [each.reason for each in run.project.index.skipped()] == ["column 'day': 'soon' is not a date"]


def test_a_file_that_shows_another_order_is_read_in_it(run, tmp_path):
    write_csv(tmp_path / "a.csv", ROW, [["04/03/2024", 3, "true", 3], ["04/30/2024", 3, "true", 3]])
    assert read_model_rows(tmp_path / "a.csv", run.record.signature.input)[0][1]["day"].startswith("2024-04-03")


def test_one_row_gets_one_answer_by_every_route(run, tmp_path):
    bundle = Path(lenscast.export(run, "onnx")[0].path)
    model = lenscast.load(bundle)
    value = model.predict(ROW)["value"]
    assert value == pytest.approx(93 + 3 + 160, abs=15)
    answers = [model.predict(row) for row in SAME]
    with running(bundle) as server, Client(server.url) as client:
        answers += [client.predict(row) for row in SAME]
    write_csv(tmp_path / "a.csv", ROW, [row.values() for row in SAME[:1]])
    book = openpyxl.Workbook()
    for cells in list(ROW), [datetime.date(2024, 4, 3), 3, True, 3]:
        book.active.append(cells)
    book.save(tmp_path / "a.xlsx")
    answers += lenscast.predict(bundle, [tmp_path / "a.csv", tmp_path / "a.xlsx"])
    words = [f"{name}={cell}" for name, cell in SAME[0].items()]
    answers.append(json.loads(subprocess.check_output([sys.executable, bundle / "example.py", *words])))
    assert [answer["value"] for answer in answers] == pytest.approx([value] * 11, abs=1e-3)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_cpp_example_prepares_a_row_alike(tmp_path):
    days = "13/01/2020 08:00", "02/05/2023 17:30"
    cells = [
        {"day": day, "load": len(on), "oiled": on, "zone": z} for day in days for on in ("true", "false") for z in "3X"
    ]
    table = fit_columns({"day": "text", "load": "number", "oiled": "text", "zone": "text"}, cells)
    (tmp_path / "a.cpp").write_bytes(
        b"#include <algorithm>\n#include <cmath>\n#include <iostream>\n#include <map>\n#include <optional>\n"
        b"#include <regex>\n#include <vector>\n"
        + render("cpp/table.cpp.jinja", input=table, bundle={"familiar": None})
        + b"""int main(int, char** w) try {
            for (float x : prepare({{w[1], w[2]}, {w[3], w[4]}, {w[5], w[6]}, {w[7], w[8]}})) std::cout << x << " ";
        } catch (std::exception& error) { std::cout << error.what(); }"""
    )
    subprocess.run(["g++", "-std=c++17", "a.cpp", "-o", "a"], cwd=tmp_path, check=True)

    def printed(row):
        return subprocess.check_output(
            [tmp_path / "a", *(str(word) for pair in row.items() for word in pair)], text=True
        )

    for row in ROW, *SAME, ROW | {"day": "", "load": "NA"}, ROW | {"day": "2024-03-01T00:30+01:00", "zone": "y"}:
        assert list(map(float, printed(row).split())) == pytest.approx(table.prepare(row).inputs[0], abs=1e-4)
    assert "plain number" in printed(ROW | {"load": "1,200"})
    assert "as in 2024-12-31" in printed(ROW | {"day": "2023-02-29"})
