import pytest

from lenscast.runtime import frame_sources
from support import line


@pytest.fixture(autouse=True)
def patient_camera(monkeypatch):
    """On a loaded machine, a stream that is merely slow must not count as lost."""
    for name in ("_OPEN_TIMEOUT_MS", "_READ_TIMEOUT_MS"):
        monkeypatch.setattr(frame_sources, name, 1000 * line.PATIENCE)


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
