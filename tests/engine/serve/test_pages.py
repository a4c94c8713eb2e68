"""Where one answer is due, a file of several pages is refused: a defect could be on any of them."""

import base64
import json

import pytest
from PIL import Image

import lenscast
from lenscast import LenscastError, Pipeline
from lenscast.serve.chain import chain
from support.servers import running

RED, GREEN = (Image.new("RGB", (64, 64), colour) for colour in ("red", "lime"))


@pytest.fixture(scope="module")
def server(bundles):
    with running("--model", bundles / "grader") as server:
        yield server


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_several_pages_are_refused(server, bundles, tmp_path, suffix):
    RED.save(path := tmp_path / f"parts.{suffix}", save_all=True, append_images=[GREEN])
    tensor = {
        "name": "image",
        "datatype": "BYTES",
        "shape": [1],
        "data": [base64.b64encode(path.read_bytes()).decode()],
    }
    for route, body in ("/predict", path.read_bytes()), ("/v2/models/pipeline/infer", json.dumps({"inputs": [tensor]})):
        reply = server.send(route, body)
        assert reply.status == 400 and "several pages" in reply.json["error"]
    pipeline = Pipeline(chain([bundles / "grader"]))
    for item in path, path.read_bytes():
        for model in pipeline, lenscast.load(bundles / "grader"):
            with pytest.raises(LenscastError, match="several pages"):
                model.predict(item)
    assert [answer["page"] for answer in lenscast.predict(pipeline, path)] == [1, 2]


@pytest.mark.parametrize(("kind", "extra"), [("TIFF", RED.resize((16, 16))), ("MPO", GREEN)])
def test_a_thumbnail_or_a_preview_is_no_page(server, tmp_path, kind, extra):
    RED.save(path := tmp_path / "part", kind, save_all=True, append_images=[extra])
    assert server.send("/predict", path.read_bytes()).json["label"] == "ripe"
