import os
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

from lenscast.datasets import Stream


def load(stream, **options):
    # Forked workers start at once, where spawned ones would each import torch.
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    return DataLoader(stream, batch_size=None, num_workers=2, multiprocessing_context="fork", **options)


def test_batches_are_tensors():
    stream = Stream.range(2).map(lambda n: (n, 0.5, np.zeros(2, np.uint8), torch.ones(1, dtype=torch.bfloat16), "a"))
    assert isinstance(stream, IterableDataset)
    for (batch,) in (stream.batch(2), stream.padded_batch(2)):
        assert [part.dtype for part in batch[:4]] == [torch.long, torch.float32, torch.uint8, torch.bfloat16]
        assert batch[4] == ["a", "a"]
    (padded,) = Stream.range(3).map(torch.arange).padded_batch(3, padding_values=-1)
    assert padded.tolist() == [[-1, -1], [0, -1], [0, 1]]


def test_tensors_survive_a_cache_file(tmp_path):
    rows = torch.arange(6).reshape(2, 3).T.bfloat16()
    stream = Stream.from_tensor_slices(rows).cache(tmp_path / "c").batch(3)
    torch.testing.assert_close(list(stream.repeat(2)), [rows, rows])


def test_workers_give_the_elements_and_order_of_a_plain_loop(tmp_path):
    stream = Stream.range(30).filter(lambda n: n % 7).cache(tmp_path / "c").skip(1).window(4)
    stream = stream.map(sum).shuffle(5, reshuffle_each_iteration=False).take(5).batch(2).prefetch()
    assert [batch.tolist() for batch in load(stream)] == [batch.tolist() for batch in stream]


def test_workers_divide_the_work_of_a_map(tmp_path):
    def note(number):
        (tmp_path / f"{number} {os.getpid()}").touch()
        return number

    assert sum(map(len, load(Stream.range(9).map(note, 2).shuffle(4).repeat(1).batch(2).prefetch()))) == 9
    assert len(list(tmp_path.iterdir())) == 9


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_reshuffle_together(persistent):
    inner = Stream.range(4).flat_map(lambda n: Stream.range(5 * n, 5 * n + 5).shuffle(5))
    loader = load(inner.shuffle(6), persistent_workers=persistent)
    first, second = list(loader), list(loader)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(20))


def test_chained_streams_are_divided_too():
    assert sorted(load(Stream.range(3) + Stream.range(3, 6))) == list(range(6))


def test_a_stream_can_be_sent_to_a_spawned_worker(tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n2\n")
    rows = Stream.csv(tmp_path / "a.csv").map(len).concatenate(Stream.text_lines(tmp_path / "a.csv").map(len))
    stream = rows.cache().shuffle(2, 0).window(2).flat_map(list).zip(Stream.from_tensor_slices([7])).padded_batch(2)
    torch.testing.assert_close(list(pickle.loads(pickle.dumps(stream.prefetch()))), list(stream))
