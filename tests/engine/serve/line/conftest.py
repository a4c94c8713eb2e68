import pytest

from support import line


@pytest.fixture(scope="session")
def inspector(tmp_path_factory):
    return line.inspector(tmp_path_factory.mktemp("inspector"))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "camera").mkdir()
    return tmp_path / "camera"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
