"""Finding PP-OCR's files: from a hub on this computer that is laid out as PaddlePaddle's, and from a folder."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import onnx
import pytest
import yaml

from lenscast import LenscastError
from lenscast.backbones.download import REVISIONS
from lenscast.backbones.ppocr_files import DETECTOR, RECOGNIZER, characters_of

CHARACTERS = ["!", "'", '"', "0", "~", "y", "\\", "\u3000", "é", "漢"]
SETTINGS = yaml.safe_dump({"PostProcess": {"character_dict": CHARACTERS}}, allow_unicode=True)
FETCH = """
import json, sys
from lenscast.backbones.ppocr_files import published_pair
pair = published_pair()
print(json.dumps([pair.detector.stat().st_size, pair.characters, "torch" in sys.modules]))
"""


def model_bytes(**metadata):
    model = onnx.helper.make_model(onnx.helper.make_graph([], "empty", [], []))
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


@pytest.fixture
def hub():
    """It has the files at the pinned revisions only."""
    files = {
        f"/{source}/resolve/{REVISIONS[source]}/{name}": content
        for source, name, content in (
            (DETECTOR, "inference.onnx", model_bytes(role="detector")),
            (RECOGNIZER, "inference.onnx", model_bytes()),
            (RECOGNIZER, "inference.yml", SETTINGS.encode()),
        )
    }

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = files.get(self.path, b"")
            self.send_response(200 if content else 403)
            if content:
                self.send_header("X-Repo-Commit", self.path.split("/")[-2])
                self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(files.get(self.path, b""))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", files
        server.shutdown()


def fetch(address, folder):
    own = {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
    return subprocess.run([sys.executable, "-c", FETCH], env=os.environ | own, capture_output=True, text=True)


def test_the_pair_is_downloaded_once_at_its_pinned_revisions_without_torch(hub, tmp_path):
    address, files = hub
    wanted = [len(model_bytes(role="detector")), [*CHARACTERS, " "], False]
    assert json.loads(fetch(address, tmp_path / "cache").stdout) == wanted
    files.clear()
    assert json.loads(fetch(address, tmp_path / "cache").stdout) == wanted
    assert f"DownloadError: The weights of {DETECTOR}" in fetch(address, tmp_path / "empty").stderr


@pytest.mark.parametrize("name", ["inference.yml", "reader.yml"])
@pytest.mark.parametrize("saved", [SETTINGS, "\ufeff" + SETTINGS.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_characters_are_read_from_the_settings_beside_a_model(name, saved, tmp_path):
    (tmp_path / "reader.onnx").write_bytes(model_bytes())
    (tmp_path / name).write_bytes(saved.encode())
    assert characters_of(tmp_path / "reader.onnx") == [*CHARACTERS, " "]


def test_characters_are_read_from_a_models_metadata(tmp_path):
    (tmp_path / "reader.onnx").write_bytes(model_bytes(character="\n".join(CHARACTERS) + "\n"))
    assert characters_of(tmp_path / "reader.onnx") == [*CHARACTERS, " "]


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (model_bytes(), None, "Put the inference.yml"),
        (model_bytes(), "PostProcess: {name: DBPostProcess}", "no list of characters"),
        (model_bytes(), "[", "no list of characters"),
        (b"<html>Not found</html>", SETTINGS, "is not an ONNX file"),
    ],
    ids=["no settings", "a detector's", "broken", "a web page"],
)
def test_a_recogniser_without_characters_is_refused(model, settings, message, tmp_path):
    (tmp_path / "reader.onnx").write_bytes(model)
    if settings:
        (tmp_path / "inference.yml").write_bytes(settings.encode())
    with pytest.raises(LenscastError, match=message):
        characters_of(tmp_path / "reader.onnx")
