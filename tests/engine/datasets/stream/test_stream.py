"""What each source and step means. The logic is `PlainStream`'s, so these tests load no torch."""

import gzip
import itertools
import subprocess
import sys
import threading
import traceback
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

from lenscast.core.errors import LenscastError
from lenscast.datasets.stream.plain import AUTOTUNE
from lenscast.datasets.stream.plain import PlainStream as Stream
from lenscast.datasets.tfrecord import decode_example, encode_example, write_records
from lenscast.labels.sample import Sample


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


def lists(stream):
    return [batch.tolist() for batch in stream]


def test_it_loads_no_torch():
    code = "import sys; from lenscast.datasets.stream.plain import PlainStream as S; list(S.range(3).batch(2).cache())"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


def test_slices_keep_their_structure_and_tuples_are_spread():
    Point = namedtuple("Point", "x y")
    stream = Stream.from_tensor_slices(({"at": Point([1, 2], np.array([3, 4]))}, ["a", "b"]))
    assert list(stream.map(lambda features, name: (name, features["at"].y))) == [("a", 3), ("b", 4)]
    assert list(stream.map(lambda features, _: features["at"]).map(sum)) == [4, 6]


def test_changing_an_element_in_place_harms_neither_source_nor_cache():
    def spoil(row):
        row += 1
        return row

    for stream in (Stream.from_tensor_slices(np.zeros((1, 2))), Stream.range(1).map(lambda _: np.zeros(2)).cache()):
        assert lists(stream.map(spoil).repeat(3)) == [[1, 1]] * 3


def test_a_generator_is_called_for_each_pass_and_may_reuse_its_buffer():
    def frames(count):
        buffer = np.zeros(1)
        for buffer[0] in range(count):
            yield buffer

    assert lists(Stream.from_generator(frames, args=[2]).repeat(2).batch(4)) == [[[0], [1], [0], [1]]]


def test_list_files(tmp_path):
    folder = tmp_path / "bäume [1]"
    (folder / "deep").mkdir(parents=True)
    names = [f"{number}.txt" for number in range(9)]
    for name in [*names, "._0.txt", "deep/x.txt"]:
        (folder / name).touch()
    paths = [str(folder / name) for name in names]
    assert list(Stream.list_files(folder / "*.txt", shuffle=False)) == paths
    assert len(list(Stream.list_files(folder / "**" / "*.txt"))) == 10
    shuffled = list(Stream.list_files(folder / "*.txt", seed=1))
    assert shuffled != paths == sorted(shuffled)
    with pytest.raises(LenscastError, match="No file matches"):
        Stream.list_files(folder / "*.csv")
    with pytest.raises(LenscastError, match="It is a folder"):
        Stream.list_files(folder)


def test_text_lines(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffä 1\r\n\r\nb".encode())
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(b"c\nd\n"))
    assert list(Stream.text_lines(tmp_path / "*")) == ["ä 1", "", "b", "c", "d"]
    files = Stream.list_files(tmp_path / "*", shuffle=False)
    assert list(Stream.text_lines(files, num_parallel_reads=2)) == ["ä 1", "c", "", "d", "b"]


def test_csv_shards_share_their_types(tmp_path):
    (tmp_path / "0.csv").write_text("x,kind\n1,a\n2,\n")
    (tmp_path / "1.csv").write_text("kind;x\nb;0,5\n")
    stream = Stream.csv(tmp_path / "*.csv", defaults={"kind": "none"}, num_parallel_reads=2)
    assert list(stream) == [{"x": 1, "kind": "a"}, {"x": 0.5, "kind": "b"}, {"x": 2, "kind": "none"}]
    assert {type(row["x"]) for row in stream} == {float}
    with pytest.raises(LenscastError, match=r"0\.csv, row 3, column 'kind': the cell is blank"):
        list(Stream.list_files(tmp_path / "*.csv").interleave(Stream.csv, num_parallel_calls=2).prefetch(1))


def test_tfrecord(tmp_path):
    write_records(tmp_path / "a", [encode_example({"ids": list(range(count))}) for count in (0, 2)])
    batch = next(iter(Stream.tfrecord(tmp_path / "a").map(decode_example).padded_batch(2, padding_values=-1)))
    assert (batch["ids"].tolist(), batch["ids"].dtype) == ([[-1, -1], [0, 1]], np.int64)


@pytest.mark.parametrize("threads", [None, 1, 3, AUTOTUNE])
def test_interleave_gives_the_order_in_the_tf_data_manual(threads):
    stream = Stream.range(1, 6).interleave(lambda x: Stream.from_tensors(x).repeat(6), 2, 4, threads)
    assert "".join(map(str, stream)) == "111122221122333344443344555555"


def test_interleave_reads_its_inner_streams_at_the_same_time():
    meeting = threading.Barrier(3, timeout=30)
    stream = Stream.range(3).interleave(lambda _: Stream.range(2).map(lambda _: meeting.wait()), 3, 1, 3)
    assert len(list(stream)) == 6


def test_special_counts():
    three = Stream.range(3)
    assert [list(s) for s in (three.take(-1), three.skip(-1), three.repeat(0))] == [[0, 1, 2], [], []]
    assert list(three.repeat(-1).take(5)) == [0, 1, 2, 0, 1]
    assert list(Stream.range(0).repeat().shuffle(5).batch(2).prefetch(2)) == []


def test_shuffle_is_seeded_and_reshuffles():
    def shuffled(seed=1, **options):
        return Stream.range(50).shuffle(50, seed, **options)

    one, twin = shuffled(), shuffled()
    first, second = list(one), list(one)
    assert first != second
    assert [list(twin), list(twin)] == [first, second]
    assert list(shuffled(2)) != first
    assert list(one.take(20)) != list(one.take(20))
    assert len({tuple(epoch) for epoch in shuffled().repeat(3).batch(50)}) == 3
    fixed = shuffled(None, reshuffle_each_iteration=False)
    assert list(fixed) * 2 == list(fixed.repeat(2))
    assert all(a == b for a, b in Stream.zip(shuffled(), shuffled()))


def test_shuffle_favours_no_order():
    stream = Stream.range(3).shuffle(3, seed=0).repeat(1200).batch(3)
    _, counts = np.unique(lists(stream), axis=0, return_counts=True)
    assert len(counts) == 6
    assert counts.min() > 160


@pytest.mark.parametrize("name", ["", "caches/squares"])
def test_only_a_full_pass_is_cached(tmp_path, name):
    calls = []
    stream = Stream.range(4).map(lambda x: calls.append(x) or x * x).cache(name and tmp_path / name)
    assert list(stream.take(2)) == [0, 1]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert list(stream.repeat(3)) == [0, 1, 4, 9] * 3
    assert calls == [0, 1, 0, 1, 2, 3]


def test_a_cache_file_outlives_its_stream_and_keeps_types(tmp_path):
    element = (
        {"a": np.eye(2, dtype=np.float16), 3: [b"\n", None, True, ["list", 1]]},
        np.uint8(4),
        float("inf"),
        Path("ä"),
        Sample(label=2, polygons=[[np.ones((3, 2), np.float32)]]),
    )
    list(Stream.from_tensors(element).cache(tmp_path / "c"))
    assert repr(list(Stream.range(9).cache(tmp_path / "c"))) == repr([element])


def test_a_cache_file_holds_no_objects_and_replaces_nothing(tmp_path):
    with pytest.raises(LenscastError, match="cannot hold a set"):
        list(Stream.from_tensors({1}).cache(tmp_path / "c"))
    (tmp_path / "c").write_text("my notes")
    with pytest.raises(LenscastError, match="is not a stream's cache"):
        list(Stream.range(1).cache(tmp_path / "c"))
    assert (tmp_path / "c").read_text() == "my notes"


def test_batch_types():
    rows = Stream.range(2).map(lambda n: {"n": n, "x": [n, 0.5], "image": np.zeros((1, 3), np.uint8), "name": "a"})
    (batch,) = rows.batch(5)
    assert [batch[key].dtype for key in ("n", "x", "image")] == [np.int64, np.float32, np.uint8]
    assert (batch["image"].shape, batch["name"]) == ((2, 1, 3), ["a", "a"])


def test_padded_batch():
    ramps = Stream.range(1, 5).map(lambda n: [n] * n)
    assert lists(ramps.padded_batch(2)) == [[[1, 0], [2, 2]], [[3, 3, 3, 0], [4, 4, 4, 4]]]
    assert lists(ramps.padded_batch(3, 4, -1, True)) == [[[1, -1, -1, -1], [2, 2, -1, -1], [3, 3, 3, -1]]]
    mixed = Stream.range(1, 3).map(lambda n: (np.ones((n, 1)), {"words": ["w"] * n, "n": n, "name": "a"}))
    ((grid, rest),) = mixed.padded_batch(2, ([None, 2], None), (9, {"words": "-"}))
    assert grid.tolist() == [[[1, 9], [9, 9]], [[1, 9], [1, 9]]]
    assert (rest["words"], rest["n"].tolist(), rest["name"]) == ([["w", "-"], ["w", "w"]], [1, 2], ["a", "a"])


def test_windows_of_tuples_are_tuples_of_windows():
    windows = Stream.from_tensor_slices(([1, 2, 3], [4, 5, 6])).window(2)
    assert [(list(a), list(b)) for a, b in windows] == [([1, 2], [4, 5]), ([3], [6])]
    sliding = Stream.range(7).window(3, shift=1, stride=2, drop_remainder=True).flat_map(lambda each: each.batch(3))
    assert lists(sliding) == [[0, 2, 4], [1, 3, 5], [2, 4, 6]]


def test_zip_and_reduce():
    a, b = Stream.range(2), Stream.range(5, 9).prefetch(1)
    assert list(a.zip(b)) == list(Stream.zip(a, b)) == list(Stream.zip((a, b))) == [(0, 5), (1, 6)]
    assert list(Stream.zip({"a": a, "b": (b, a)}))[1] == {"a": 1, "b": (6, 1)}
    assert a.zip(b).reduce(100, lambda total, pair: total + sum(pair)) == 112


def test_an_error_in_a_worker_names_the_line_of_code_and_of_data(tmp_path):
    def parse(line):
        return int(line)

    (tmp_path / "a.txt").write_text("1\n2\nthree\n4\n")
    with pytest.raises(ValueError, match=r"a\.txt, line 3") as caught:
        list(Stream.text_lines(tmp_path / "a.txt").shuffle(4).map(str.strip).map(parse, 2).batch(2).prefetch(2))
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.filename, last.line) == (__file__, "return int(line)")


@pytest.mark.parametrize("threads", [None, 2])
def test_elements_before_an_error_arrive(threads):
    inverses = Stream.range(2, -1, -1).map(lambda n: 2 // n)
    for stream, expected in [
        (inverses.interleave(lambda n: [n, n], 3, 1, threads), [1, 2]),
        (Stream.range(2).interleave(lambda _: inverses, 2, 5, threads), [1, 2]),
    ]:
        seen = []
        with pytest.raises(ZeroDivisionError):
            seen.extend(stream)
        assert seen == expected


def endless():
    inner = Stream.from_generator(itertools.count).map(abs, 2).prefetch(2)
    return Stream.range(9).interleave(lambda _: inner, 3, 2, 2).zip(inner).prefetch(2)


def test_leaving_a_loop_joins_every_thread():
    before = threading.active_count()
    for _ in endless():
        assert threading.active_count() > before
        break
    assert threading.active_count() == before
    with pytest.raises(ZeroDivisionError) as kept:  # its traceback keeps the loop's frames alive
        list(endless().map(lambda a, b: a / b))
    assert kept.tb
    assert threading.active_count() == before


def test_leaving_does_not_wait_for_an_element_that_never_comes():
    rare = Stream.from_generator(itertools.count).filter(lambda n: n < 2)
    assert list(rare.prefetch(5).take(2)) == [0, 1]
    assert list(Stream.range(2).interleave(lambda _: rare, 2, 1, 2).prefetch(3).take(4)) == [0, 0, 1, 1]


def test_nothing_is_read_before_it_is_needed():
    source = itertools.count()
    stream = Stream.from_generator(lambda: source).map(abs).flat_map(lambda n: [n]).shuffle(3).batch(2).take(1)
    assert next(source) == 0
    list(stream)
    assert next(source) == 5


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda s: s.batch(0), "batch_size must be"),
        (lambda s: s.take(2.5), "count must be"),
        (lambda s: s.shard(2, 2), "below 2"),
        (lambda s: s.zip([1]), "joins streams"),
        (lambda s: s.flat_map(str), "need a stream or a list"),
        (lambda s: s.map(np.zeros).batch(2), "use padded_batch"),
        (lambda s: s.map(np.zeros).padded_batch(3, 1), r"shape \(2,\) cannot be padded to \[1\]"),
        (lambda s: s.map(lambda n: n or None).batch(2), "None cannot join a batch of numbers"),
        (lambda s: s.map(lambda n: {n: n}).batch(2), "a dict with the keys"),
        (lambda s: Stream.from_tensor_slices(([1], [1, 2])), "one length"),
        (lambda s: Stream.from_generator(iter(s)), "the function itself"),
        (lambda s: Stream([1]), "with a source"),
    ],
)
def test_a_mistake_gets_a_message(mistake, words):
    with pytest.raises(LenscastError, match=words):
        list(mistake(Stream.range(3)))
