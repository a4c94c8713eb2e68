"""A running station or server takes another model, and notices drift."""

import random
import shutil

import pytest

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.serve.drift import ShareMonitor
from support import tiny_bundles as tiny
from support.line import BAD, GOOD, until, watching
from support.line import inspector as make_inspector
from support.servers import running


def test_a_station_takes_a_deployed_model_keeps_it_if_the_next_is_broken_and_goes_back(bundles, folder, tmp_path):
    device, first = tmp_path / "device", make_inspector(tmp_path / "first")
    second = shutil.copytree(bundles / "classifier", tmp_path / "second")
    with pytest.raises(LenscastError, match="--to"):
        lenscast.deploy(first)
    lenscast.deploy(first, device)
    with pytest.raises(LenscastError, match="no earlier model"):
        lenscast.roll_back(device)

    def answer():
        (folder / f"{len(list(folder.iterdir()))}.png").write_bytes(tiny.encoded(BAD))
        return station.next().answer

    with watching(device, folder) as station:
        before = station.statuses[-1].model
        lenscast.deploy(second, device)
        until(lambda: "label" in answer())
        shutil.copyfile(first / "bundle.json", second / "bundle.json")
        until(lambda: station.statuses[-1].problems)
        assert answer()["label"] == "red"
        assert lenscast.roll_back(device) == first
        until(lambda: station.statuses[-1].model == before and not station.statuses[-1].problems)
        assert answer()["objects"]
    with pytest.raises(LenscastError, match="has changed"):
        lenscast.deploy(second, device)


def test_a_server_takes_a_replaced_bundle_without_a_failed_request_and_counts_verdicts(bundles, tmp_path):
    model = shutil.copytree(bundles / "classifier", tmp_path / "model")
    with running("--model", model) as server:

        def answer(picture):
            reply = server.send("/predict", tiny.encoded(picture))
            assert reply.status == 200
            return reply.json

        shutil.rmtree(model)
        assert answer(BAD)["label"] == "red"
        make_inspector(model)
        until(lambda: answer(GOOD).get("passes"))
        assert not answer(BAD)["passes"]
        until(lambda: b'lenscast_verdicts_total{passes="false"} 1.0' in server.send("/metrics").body)
        assert server.send("/stats").json["drift"] == []


@pytest.mark.parametrize(("usual", "changed"), [(0, 0.2), (0.02, 0.2), (0.3, 0.6), (0.2, 0)])
def test_a_share_drifts_only_while_it_has_changed(usual, changed):
    monitor, draw = ShareMonitor(), random.Random(0).random

    def drifts(share, images):
        return [monitor.add(draw() < share) or monitor.drifting for _ in range(images)]

    assert not any(drifts(usual, 20_000))
    assert all(drifts(changed, 3000)[200:])
    assert not drifts(usual, 1000)[-1]
