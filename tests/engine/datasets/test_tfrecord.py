import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lenscast.core.errors import LenscastError
from lenscast.datasets import tfrecord
from lenscast.datasets.tfrecord import (
    decode_example,
    encode_example,
    is_tfrecord,
    read_examples,
    read_records,
    write_records,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=50)


def test_a_file_that_tensorflow_wrote_is_read_and_written_again_byte_for_byte(shared_data, tmp_path):
    source = shared_data / "raccoon" / "data" / "test.record"
    examples = list(read_examples(source))
    assert len(examples) == 40
    assert (examples[0]["image/width"], examples[0]["image/object/class/text"]) == ([639], [b"raccoon"])
    assert write_records(tmp_path / "copy", read_records(source)) == 40
    assert (tmp_path / "copy").read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    ("value", "wire"),
    [
        ("hi", "0a0d 0a0b 0a0161 1206 0a04 0a026869"),
        (1.0, "0a0f 0a0d 0a0161 1208 1206 0a040000803f"),
        ([1, 300], "0a0e 0a0c 0a0161 1207 1a05 0a0301ac02"),
    ],
)
def test_the_wire_format(value, wire):
    assert encode_example({"a": value}) == bytes.fromhex(wire)


def test_arrays_are_stored_flat_and_other_things_are_refused():
    assert decode_example(encode_example({"a": np.eye(2, dtype=np.uint8), "b": True})) == {"a": [1, 0, 0, 1], "b": [1]}
    for value in (None, [1, "a"], 2**63, {"a": 1}):
        with pytest.raises(LenscastError, match="Feature 'a'"):
            encode_example({"a": value})


features = st.one_of(
    st.lists(st.binary()), st.lists(st.integers(-(2**63), 2**63 - 1)), st.lists(st.floats(width=32, allow_nan=False))
)


@seeded
@given(st.lists(st.dictionaries(st.text("ab/é"), features), max_size=3), st.sampled_from(["a.tfrecord", "a.gz"]))
def test_examples_come_back(tmp_path_factory, examples, name):
    path = tmp_path_factory.getbasetemp() / name
    write_records(path, map(encode_example, examples))
    assert list(read_examples(path)) == examples


def test_every_changed_byte_and_every_cut_is_noticed(tmp_path):
    path = tmp_path / "a.record"
    write_records(path, [b"first", b"second"])
    whole, boundary = path.read_bytes(), 16 + len(b"first")
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(LenscastError, match="record 2" if place >= boundary else r"a\.record"):
            list(read_records(path))
        if place not in (0, boundary):
            path.write_bytes(whole[:place])
            with pytest.raises(LenscastError, match=r"cut short|start is damaged"):
                list(read_records(path))


def test_gzip_is_told_by_content(tmp_path):
    path, record = tmp_path / "a", bytes(0x8B1F)  # this length begins like a gzip file
    write_records(path, [record])
    assert list(read_records(path)) == [record]
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert is_tfrecord(path)
    assert list(read_records(path)) == [record]
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(LenscastError, match="cannot be unpacked"):
        list(read_records(path))


def test_other_content_is_refused(tmp_path):
    (tmp_path / "a").write_text("file,label\na.jpg,cat\n")
    assert not is_tfrecord(tmp_path / "a")
    write_records(tmp_path / "a", [encode_example({"a": 1}), b"just text"])
    with pytest.raises(LenscastError, match="record 2 does not hold"):
        list(read_examples(tmp_path / "a"))


def test_a_record_past_the_limit_is_neither_read_nor_written(tmp_path, monkeypatch):
    write_records(tmp_path / "a", [bytes(11)])
    before = (tmp_path / "a").read_bytes()
    monkeypatch.setattr(tfrecord, "MAX_RECORD", 10)
    with pytest.raises(LenscastError, match="the limit is 10"):
        list(read_records(tmp_path / "a"))
    with pytest.raises(LenscastError, match="the limit is 10"):
        write_records(tmp_path / "a", [b"", bytes(11)])
    assert (tmp_path / "a").read_bytes() == before
