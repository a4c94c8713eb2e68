import itertools

import pytest

from support.data_files import Imported, files


@pytest.fixture
def data(tmp_path):
    return tmp_path / "my data (é) [1]"


@pytest.fixture
def load(tmp_path, data):
    """Writes files into `data` and imports it, or the sources `only` in it, into a new project."""
    numbers = itertools.count()

    def load(entries=(), *only, **choices):
        files(data, entries)
        return Imported([data / name for name in only] or data, tmp_path / f"project{next(numbers)}", **choices)

    return load
