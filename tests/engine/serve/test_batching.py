import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lenscast import Pipeline
from lenscast.runtime.model import Model
from lenscast.serve.batching import DynamicBatcher
from support.tiny_bundles import scene


def queued_behind_one(rows):
    """Each one's future, and the size of each batch that was run. A negative input makes its batch fail."""
    sizes, release = [], threading.Event()

    def run(batch):
        sizes.append(len(batch))
        release.wait()
        if (batch < 0).any():
            raise ValueError("negative")
        return {"output": 2 * batch, "half": batch}

    batches = DynamicBatcher(run)
    with ThreadPoolExecutor(len(rows) + 1) as pool:
        pool.submit(batches, np.zeros((1, 1)))
        while not sizes:
            time.sleep(0.001)
        futures = [pool.submit(batches, np.array(each)) for each in rows]
        while len(batches._waiting) < len(rows):
            time.sleep(0.001)
        release.set()
    return futures, sizes[1:]


def test_those_that_wait_share_a_batch_if_their_shapes_agree():
    rows = [[[1]], [[2], [3]], [[4, 5]], [[6]]]
    futures, sizes = queued_behind_one(rows)
    assert [future.result()["half"].tolist() for future in futures] == rows
    assert sorted(sizes) == [1, 4]


def test_one_that_fails_takes_no_other_with_it():
    (first, bad, last), _ = queued_behind_one([[[1]], [[-1]], [[3]]])
    assert (first.result()["output"].item(), last.result()["output"].item()) == (2, 6)
    with pytest.raises(ValueError, match="negative"):
        bad.result()


def test_single_rows_go_by_shape_in_batches_of_a_bounded_size():
    shapes = []
    batches = DynamicBatcher(lambda batch: shapes.append(batch.shape) or {"output": -batch}, max_bytes=4)
    rows = [np.full(width, number, np.int8) for number, width in enumerate([2, 9, 2, 2, 9])]
    assert {number: output[0] for number, output in batches.run_rows(rows)} == {0: 0, 1: -1, 2: -2, 3: -3, 4: -4}
    assert shapes == [(2, 2), (1, 2), (1, 9), (1, 9)]


def test_a_pictures_crops_share_batches(written, monkeypatch):
    sizes, run = [], Model.run
    monkeypatch.setattr(Model, "run", lambda model, rows: sizes.append(len(rows)) or run(model, rows))
    pipeline = Pipeline(written({"op": "detect", "model": "detector"}, "crop", {"op": "classify", "model": "grader"}))
    things = [("red", (x, y, x + 16, y + 16)) for x in range(0, 256, 32) for y in range(0, 160, 32)]
    assert [each["label"] for each in pipeline.predict(scene(things))["objects"]] == ["ripe"] * 40
    assert sizes == [1, 32, 8]
