"""The real server in a process of its own, on loopback."""

import base64
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest
import tritonclient.http as triton
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import InferenceServerException

from lenscast import LenscastError, Pipeline
from lenscast.serve import Client, ServerError
from lenscast.serve.chain import chain
from lenscast.serve.server import _listen
from support.ppocr import MANUAL
from support.servers import running
from support.soak import soak
from support.tiny_bundles import encoded, page, scene

SIGN = encoded(page(["RGB", "BR"]))
JSON, FORM = {"Content-Type": "application/json"}, {"Content-Type": "multipart/form-data; boundary=cut"}
TOKEN = {"Authorization": "Bearer sesame"}
GO, FAIL, WAIT = (encoded(np.full((1, 1), value, np.uint8)) for value in range(3))
GATE = """
import logging, pathlib, time
from lenscast.serve import log_id

class Gate:
    def answer(self, picture, found):
        logging.getLogger("gate").info("at the gate")
        print("chatter")
        if picture.max() == 1:
            raise ValueError("no way")
        if picture.max() == 2:
            (waiting := pathlib.Path(__file__).with_name(log_id())).touch()
            while waiting.exists():
                time.sleep(0.01)
        return {"seen": log_id()}
"""


def form(*fields):
    return b"".join(b"--cut\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % each for each in fields) + b"--cut--"


def as_json(**values):
    return json.dumps(values).encode()


def until(condition):
    deadline = time.perf_counter() + 120
    while not condition():
        assert time.perf_counter() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def reader(bundles):
    chained = "--model", bundles / "line_finder", bundles / "line_reader", "--op", "text-detect", "text-recognize"
    with running(*chained, "--max-body-mb", 1, "--max-megapixels", 1, "--log", "debug") as server:
        yield server


@pytest.fixture
def gate(written, tmp_path):
    """Fails on FAIL. On WAIT, it makes a file named for the log id, and waits until that is deleted."""
    (tmp_path / "gate.py").write_text(GATE)
    return written({"op": "python", "code": "gate.py", "class": "Gate"})


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (SIGN, {}),
        (SIGN, {"Content-Type": "application/x-www-form-urlencoded"}),
        ([SIGN[:99], SIGN[99:]], {}),
        (form((b'name="image"', SIGN)), FORM),
        (form((b'name="note"', b"hello"), (b'name="file"; filename="../a.png"', SIGN)), FORM),
        (as_json(image=base64.b64encode(SIGN).decode()), JSON),
        (as_json(image="data:image/png;base64," + base64.encodebytes(SIGN).decode()), {}),
    ],
    ids=["raw", "curl", "chunked", "form", "file", "json", "data URL"],
)
def test_every_way_to_send_an_image_gives_pythons_answer(reader, bundles, body, headers):
    answer = reader.send("/predict", body, headers).json
    assert list(answer.pop("times_ms")) == ["text-detect", "crop", "text-recognize", "reading-order"]
    assert answer.pop("log_id")
    assert answer == Pipeline(chain([bundles / "line_finder", bundles / "line_reader"])).predict(SIGN)
    assert answer["text"] == "RGB\nBR"


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "words"),
    [
        ("/predict", b"", {}, 400, "empty"),
        ("/predict", SIGN[:-60], {}, 400, "cut short"),
        ("/predict", b"[1]", JSON, 400, "JSON"),
        ("/predict", b'{"a":' * 9999, JSON, 400, "JSON"),
        ("/predict", as_json(image=3), JSON, 400, "'image'"),
        ("/predict", as_json(picture="a"), JSON, 400, "should have 'image'"),
        ("/predict", as_json(row={"a": 1}), JSON, 400, "takes an image"),
        ("/predict", form(), FORM, 400, "form"),
        ("/predict", form(*[(b'name="image"', SIGN)] * 2), FORM, 400, "holds 2"),
        ("/predict", form(*[(b'name="a"', b"")] * 99), FORM, 400, "more than 32"),
        ("/predict", SIGN, FORM, 400, "form"),
        ("/predict", SIGN, {"Content-Type": "multipart/form-data"}, 400, "no boundary"),
        ("/predict?threshold=nan", SIGN, {}, 400, "from 0 to 1"),
        ("/predict", SIGN, {"Content-Encoding": "gzip"}, 415, "compressed"),
        ("/predict", bytes(2**20 + 1), {}, 413, "1 MB"),
        ("/predict", [bytes(2**19)] * 3, {}, 413, "1 MB"),
        ("/predict", b"", {"Content-Length": str(10**12)}, 413, "1 MB"),
        ("/predict", encoded(np.zeros((1001, 1000), np.uint8))[:99], {}, 413, "1,000,000 pixels"),
        ("/predict", None, {}, 405, "POST an image"),
        ("/elsewhere", None, {}, 404, "/docs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(reader, path, body, headers, status, words):
    reply = reader.send(path, body, headers)
    assert reply.status == status
    assert words in reply.json["error"]


def test_a_request_cannot_name_a_file_or_a_url(reader, tmp_path):
    (file := tmp_path / "sign.png").write_bytes(SIGN)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in str(file), file.as_uri(), f"http://127.0.0.1:{listener.getsockname()[1]}/sign.png":
            tensor = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [name]}
            assert reader.send("/predict", name.encode()).status == 400
            assert reader.send("/predict", as_json(image=name), JSON).status == 400
            assert reader.send("/predict", form((b'name="image"', name.encode())), FORM).status == 400
            assert reader.send("/v2/models/pipeline/infer", as_json(inputs=[tensor])).status == 400
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_log_id_and_the_threshold_travel_in_any_form(reader):
    replies = {
        "header": reader.send("/predict?threshold=1", SIGN, {"X-Request-ID": "header"}),
        "query": reader.send("/predict?threshold=1&log_id=query", SIGN),
        "17": reader.send("/predict", as_json(image=base64.b64encode(SIGN).decode(), log_id=17, threshold=1)),
        "form": reader.send(
            "/predict", form((b"name=image", SIGN), (b"name=log_id", b"form"), (b"name=threshold", b"1")), FORM
        ),
    }
    for name, reply in replies.items():
        assert (reply.json["log_id"], reply.headers["X-Request-ID"], reply.json["lines"]) == (name, name, [])
        until(lambda name=name: f"[{name}] 200" in reader.log.read_text())
        assert re.findall(rf"\[{name}\] (\S+)", reader.log.read_text()) == [*reply.json["times_ms"], "200"]
    made = [reader.send(f"/predict?log_id={unusable}", b"").json["log_id"] for unusable in ("a%0Ab", "x" * 129)]
    assert made[0] != made[1]
    assert all(re.fullmatch("[0-9a-f]{16}", each) for each in made)


def test_metrics_and_stats_count_requests(reader):
    def counts():
        families = text_string_to_metric_families(reader.send("/metrics").body.decode())
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    keys = [
        ("lenscast_requests_total", "200"),
        ("lenscast_requests_total", "400"),
        ("lenscast_op_seconds_count", "crop"),
    ]
    with Client(reader.url) as client:
        before, stats = counts(), client.stats()
        for body in (SIGN, SIGN, b"?"):
            reader.send("/predict", body)
        after, now = counts(), client.stats()
    assert [after[key] - before.get(key, 0) for key in keys] == [2, 1, 2]
    assert (now["requests"] - stats["requests"], now["failed"] - stats["failed"], now["in_flight"]) == (3, 1, 0)


def test_the_docs_need_no_network_and_name_real_routes(reader):
    api, text = reader.send("/openapi.json").json, reader.send("/docs").body.decode()
    assert re.findall(r'(?:src|href)="([^"]*)', text) == ["data:,", "openapi.json"]
    assert "over 1 MB" in text and "text-detect, crop, text-recognize" in text
    assert api["components"]["schemas"]["Answer"]["properties"].keys() == reader.send("/predict", SIGN).json.keys()
    for path, methods in api["paths"].items():
        assert path in text
        status = reader.send(path.format(name="pipeline"), b"" if "post" in methods else None).status
        assert status == (400 if "post" in methods else 200)


def test_the_manuals_clients(reader, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(page(["GB"])).save("sign.jpg", quality=100, subsampling=0)
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1:]
    assert len(examples) == 2
    for code in examples:
        exec(code.replace("127.0.0.1:9292", reader.address), names := {})
        assert names["answer"]["text"] == "GB"


def test_the_client_goes_on_after_its_connection_has_closed(reader):
    with Client(reader.url) as client:
        client.predict(SIGN)
        client._connection.sock.shutdown(socket.SHUT_WR)  # upon which the server closes its end
        assert client.predict(SIGN)["text"] == "RGB\nBR"
        with pytest.raises(LenscastError, match="printable ASCII"):
            client.predict(SIGN, log_id="Auftrag №1")


def test_tritons_client_asks_about_the_model(reader):
    with triton.InferenceServerClient(reader.address) as client:
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("pipeline", "1")
        assert not client.is_model_ready("other") and not client.is_model_ready("pipeline", "2")
        assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
        model = client.get_model_metadata("pipeline")
        assert model["inputs"] == [{"name": "image", "datatype": "BYTES", "shape": [-1]}]
        assert [each["name"] for each in model["outputs"]] == ["answer", "text"]
        with pytest.raises(InferenceServerException, match="only model here is 'pipeline'"):
            client.get_model_metadata("other")


@pytest.mark.parametrize("binary_out", [True, False])
@pytest.mark.parametrize(("kind", "binary_in"), [("BYTES", True), ("BYTES", False), ("UINT8", True), ("UINT8", False)])
def test_tritons_client_infers(reader, kind, binary_in, binary_out):
    pictures = np.stack([page(["RG"]), scene()])
    files = [encoded(each) if binary_in else base64.b64encode(encoded(each)) for each in pictures]
    array = np.array(files, object) if kind == "BYTES" else pictures
    image = triton.InferInput("image", list(array.shape), kind).set_data_from_numpy(array, binary_in)
    outputs = [triton.InferRequestedOutput("text", binary_out), triton.InferRequestedOutput("answer")]
    with triton.InferenceServerClient(reader.address, network_timeout=120) as client:
        result = client.infer("pipeline", [image], "1", outputs, request_id="é 7")
    assert result.as_numpy("text").tolist() == ([b"RG", b""] if binary_out else ["RG", ""])
    assert [len(json.loads(each)["lines"]) for each in result.as_numpy("answer")] == [1, 0]
    assert result.get_response()["id"] == "é 7"
    assert "crop_ms" in result.get_response()["parameters"]


@pytest.mark.parametrize(
    ("tensor", "tail", "status"),
    [
        ({"name": "x"}, b"", 400),
        ({"datatype": "FP32"}, b"", 400),
        ({"shape": [2]}, b"", 400),
        ({"data": [3]}, b"", 400),
        ({"shape": [-1]}, b"", 400),
        ({"parameters": {"binary_data_size": 9}}, b"abc", 400),
        ({"parameters": {"binary_data_size": 5}}, b"\xff\0\0\0a", 400),
        ({"parameters": {"binary_data_size": 2000}}, bytes(2000), 413),
        ({"datatype": "UINT8", "shape": [1, 1, 3], "data": [0, 0, 256]}, b"", 400),
        ({"datatype": "UINT8", "shape": [0, 0, 3], "data": []}, b"", 400),
        ({"datatype": "UINT8", "shape": [3, 2, 2], "data": [0] * 12}, b"", 400),
        ({"datatype": "UINT8", "shape": [9999, 9999, 3]}, b"", 413),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value)[:60],
)
def test_a_bad_tensor(reader, tensor, tail, status):
    good = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [base64.b64encode(SIGN).decode()]}
    head = as_json(inputs=[good | tensor])
    reply = reader.send("/v2/models/pipeline/infer", head + tail, {"Inference-Header-Content-Length": str(len(head))})
    assert (reply.status, "error" in reply.json) == (status, True)


def test_rows_behind_a_token(written):
    path = written({"op": "regress", "model": "regressor"}, {"op": "rule", "require": ["value < 10"]})
    with running(path, env=os.environ | {"LENSCAST_TOKEN": "sesame"}) as server:
        for route in ("/metrics", "/stats", "/v2", "/v2/models/line"):
            assert [server.send(route, None, headers).status for headers in ({}, TOKEN)] == [401, 200]
        assert [server.send(route).status for route in ("/v2/health/ready", "/docs")] == [200, 200]
        assert server.send("/v2/models/line/infer", b"{}", {"Authorization": "Bearer sésame"}).status == 401
        with Client(server.url, "wrong") as client, pytest.raises(ServerError, match="needs its token"):
            client.predict({"a": 1, "b": 2})
        with Client(server.url, "sesame") as client:
            assert client.predict({"a": 1, "b": "2"})["value"] == 8
            with pytest.raises(ServerError, match="lacks columns") as refusal:
                client.predict({"a": 1}, log_id="mine")
            assert (refusal.value.status, refusal.value.log_id) == (400, "mine")
        rows = np.array([as_json(a=1, b=2), as_json(a=5, b=1)], object)
        with triton.InferenceServerClient(server.address) as client:
            result = client.infer(
                "line", [triton.InferInput("row", [2], "BYTES").set_data_from_numpy(rows)], headers=TOKEN
            )
        assert (result.as_numpy("value").tolist(), result.as_numpy("passes").tolist()) == ([8, 13], [True, False])
        assert "sesame" not in server.log.read_text()


def test_another_host_needs_a_token(monkeypatch):
    asked = []
    monkeypatch.setattr(socket, "create_server", lambda address, family: asked.append(address) or socket.socket())
    with pytest.raises(LenscastError, match="--no-token"):
        _listen("0.0.0.0", 0, may_be_public=False)
    assert not asked
    _listen("0.0.0.0", 0, may_be_public=True).close()  # the stand-in binds nothing
    assert asked == [("0.0.0.0", 0)]


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(LenscastError, match="is in use"):
        _listen("127.0.0.1", taken.getsockname()[1], may_be_public=False)


def test_a_failure_a_full_queue_and_sigterm(gate, tmp_path):
    with (
        running(gate, "--trust", "--workers", 1, "--max-queue", 1, "--timeout", 300) as server,
        ThreadPoolExecutor() as pool,
    ):
        failed = server.send("/predict?log_id=bad", FAIL)
        assert (failed.status, failed.json["error"]) == (500, "The op 'python' failed: ValueError: no way")
        assert re.search(r"\[bad\] at the gate.*\[bad\] 500 .*gate\.py", server.log.read_text(), re.DOTALL)

        first = pool.submit(server.send, "/predict?log_id=first", WAIT)
        until((tmp_path / "first").exists)
        second = pool.submit(server.send, "/predict?log_id=second", GO)
        until(lambda: server.send("/stats").json["in_flight"] == 2)
        full = server.send("/predict", GO)
        assert (full.status, full.headers["Retry-After"]) == (503, "1")

        server.process.send_signal(signal.SIGTERM)
        until(lambda: not Client(server.url).ready())
        (tmp_path / "first").unlink()
        assert [each.result().json["seen"] for each in (first, second)] == ["first", "second"]
        assert server.process.wait(120) == 0
        assert not server.process.stdout.read()


def test_an_op_that_hangs_and_a_body_that_never_comes(gate, tmp_path):
    with running(gate, "--trust", "--workers", 1, "--timeout", 1) as server, closing(server.connect()) as stalled:
        stalled.request("POST", "/predict", b"", {"Content-Length": "9"})
        until(lambda: server.send("/predict?log_id=hung", WAIT).status == 504 and (tmp_path / "hung").exists())
        assert stalled.getresponse().status == 504
        until(lambda: server.send("/v2/health/live").status == 503)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(120) == 0


def test_the_windows_child_serves_a_mask_without_torch_and_ends_with_its_input(written):
    path, picture = written({"op": "segment", "model": "segmenter"}), scene([("blue", (16, 16, 64, 48))])
    command = [sys.executable, "-m", "lenscast.serve", path, "0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        url = json.loads(child.stdout.readline())["url"]
        with Client(url) as client:
            for image in (picture, Image.fromarray(picture), picture / 255):
                assert np.array_equal(client.predict(image)["mask"], Pipeline(path).predict(picture)["mask"])
            assert not any("torch" in part.path.rpartition("/")[2] for part in psutil.Process(child.pid).memory_maps())
            child.stdin.close()
            assert child.wait(120) == 0
            with pytest.raises(ServerError, match="no answer"):
                client.predict(picture)


def test_no_answer_is_wrong_or_swapped_under_load(tmp_path):
    result = soak(tmp_path, 600)
    assert result.wrong == []
    assert (result.statuses[200], result.statuses.total()) == (540, 600)
