"""The examples and limits in the manual are true."""

import re
from pathlib import Path

import pytest

from lenscast.core import limits, text_files, video
from lenscast.core.image_pages import MAX_PAGE_PIXELS, MAX_PAGES
from lenscast.core.images import MAX_PIXELS
from lenscast.core.tables.workbook import MAX_CELLS
from lenscast.datasets import tfrecord
from lenscast.datasets.parsing.instance_masks import MAX_OBJECTS
from support.data_files import files

DOCS = Path(__file__).resolve().parents[3] / "docs"
PETS = ["cat/1.jpg", "cat/2.jpg", "dog/3.jpg", "dog/4.jpg"]
HOUSES = "rooms,age,price\n" + "".join(f"{n % 7 + 1},{n or ''},{100 + 9 * n}\n" for n in range(40))


@pytest.mark.parametrize("page", ["data.md", "streams.md"])
def test_the_examples_run(tmp_path, monkeypatch, page):
    files(tmp_path / "pets", PETS)
    listed = "".join(f"{name} {int('dog' in name)}\n" for name in PETS)
    monkeypatch.chdir(files(tmp_path, {"train.txt": listed, "houses/1.csv": HOUSES, "houses/2.csv": HOUSES}))
    examples = re.findall(r"(?s)```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"))
    assert examples
    exec("\n".join(examples), {})


def test_the_limits_are_those_of_the_code():
    text = (DOCS / "data.md").read_text(encoding="utf-8").partition("## Limits")[2]
    units = {"": 1, " MB": 2**20, " GB": 2**30}
    stated = {int(count.replace(",", "")) * units[unit] for count, unit in re.findall(r"(\d[\d,]*)\b( [MG]B)?", text)}
    own = {value for name, value in vars(limits).items() if name.isupper()}
    assert stated == own | {
        MAX_PIXELS,
        MAX_PAGES,
        MAX_PAGE_PIXELS,
        MAX_CELLS,
        MAX_OBJECTS,
        text_files.MAX_LINE,
        tfrecord.MAX_RECORD,
        255,
        video.MAX_PIXELS,
    }
