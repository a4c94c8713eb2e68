import pytest

from support import tiny_bundles as tiny
from support.serve_gestures import export

SCENE = [("red", (16, 16, 80, 64)), ("green", (112, 32, 176, 128))]


@pytest.fixture
def page(window, project, open_page):
    export(project, "name", tiny.classifier)
    export(project, "find", tiny.detector)
    export(project, "newer but failed", tiny.segmenter, "failed")
    return open_page(window, project, "serve")


@pytest.fixture
def picture(tmp_path):
    path = tmp_path / """a 'b' "c" $HOME `d` @e,f;type=g [1] \\n é.png"""
    path.write_bytes(tiny.encoded(tiny.scene(SCENE)))
    return path
