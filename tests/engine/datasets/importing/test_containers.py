import gzip
import io
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from lenscast.core.errors import LenscastError
from lenscast.datasets.importing.contents import read_source
from lenscast.datasets.loading.samples import SampleReader
from lenscast.datasets.parsing.unpacking import encode_image
from lenscast.datasets.tfrecord import encode_example, write_records
from support.data_files import noise

STACK = np.stack([noise(number, (8, 8)) for number in range(6)])
GREY = STACK[..., 0]
Y = np.array([0, 1, 2, 0, 1, 2])


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def samples(found):
    return list(map(SampleReader(found.project), found.project.index.records()))


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({"d.npz": npz(images=STACK, labels=Y)}, STACK),
        ({"d.npz": npz(arr_0=STACK.transpose(0, 3, 1, 2) / 255, arr_1=np.eye(3)[Y].argmax(1))}, STACK),
        ({"d.npz": npz(X=GREY.reshape(6, 64).astype(int), Y=np.eye(3)[Y])}, GREY[..., None]),
        ({"X.npy": npy(GREY[..., None]), "y.npy": npy(Y[:, None].astype(float))}, GREY[..., None]),
        ({"d-images-idx3-ubyte.gz": gzip.compress(idx(GREY)), "d-labels.idx1-ubyte": idx(Y)}, GREY[..., None]),
    ],
)
def test_stacks_of_images(load, entries, expected):
    load(entries)
    for sources in ((), *([name] for name in entries), entries):
        found = samples(load((), *sources))
        assert [sample.label for sample in found] == Y.tolist()
        assert (np.stack([sample.image for sample in found]) == expected).all()


def test_arrays_give_splits_and_names(load):
    arrays = npz(x_train=STACK[:4], y_train=Y[:4], x_test=STACK[4:], y_test=Y[4:], classes=np.array(["z", "y", "x"]))
    found = load({"d.npz": arrays})
    assert found.classes == ["z", "y", "x"]
    assert [record.label for record in found.project.index.records("test")] == ["y", "x"]


def test_arrays_of_masks_and_of_rows(load):
    masks = (GREY > 128).astype(np.int64) * 2
    found = load({"m.npz": npz(images=STACK, masks=masks)}, "m.npz")
    assert (np.stack([sample.mask for sample in samples(found)]) == masks).all()
    found = load({"r.npz": npz(X=np.arange(12.0).reshape(6, 2), y=Y / 2)}, "r.npz")
    assert samples(found)[1].values == {"x1": 2, "x2": 3, "y": 0.5}


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["d.npz", "d.npy", "d.pkl"])
def test_pickles_are_never_loaded(load, tmp_path, name):
    objects = np.array([Marker(tmp_path / "loaded")])
    with pytest.raises(LenscastError, match="pickle"):
        load({name: {"d.npz": npz(x=objects), "d.npy": npy(objects), "d.pkl": pickle.dumps(objects)}[name]})
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.npy", npy(STACK)[:-9]),
        ("x.npz", npz(x=STACK)[:-99]),
        ("x-idx3.gz", gzip.compress(idx(GREY))[:-30]),
        ("x-idx3", struct.pack(">HBB3I", 0, 8, 3, 10**6, 28, 28)),
    ],
    ids=range(4),
)
def test_arrays_that_are_cut_short_are_refused(load, name, content):
    with pytest.raises(LenscastError, match="cut short"):
        load({name: content})


def test_tfrecord_shards_of_bare_pixels_and_odd_names(load, data):
    data.mkdir()
    for shard in range(2):
        examples = [
            {"image_raw": image.tobytes(), "height": 8, "width": 8, "label": label, "filename": "../../same.jpg"}
            for image, label in zip(STACK[3 * shard :][:3], Y[:3], strict=True)
        ]
        write_records(data / f"train-0000{shard}-of-00002", map(encode_example, examples))
    found = load()
    assert found.kind == ("tfrecord", "classify") and len(list(data.parent.rglob("same*"))) == 6
    assert all(Path(record.path).is_relative_to(found.project.folder) for record in found.project.index.records())
    assert {sample.image.tobytes(): sample.label for sample in samples(found)} == dict(
        zip(map(bytes, STACK), Y, strict=True)
    )


def test_a_tfrecord_checksum_is_verified(load, data):
    data.mkdir()
    write_records(
        data / "a.record", [encode_example({"image/encoded": encode_image(image), "label": 1}) for image in STACK]
    )
    damaged = bytearray((data / "a.record").read_bytes())
    damaged[-40] ^= 1
    with pytest.raises(LenscastError, match="record 6 does not match its checksum"):
        load({"a.record": bytes(damaged)})


def test_reading_without_a_project_cleans_up(tmp_path):
    (tmp_path / "d.npz").write_bytes(npz(x=STACK, y=Y))
    contents = read_source(tmp_path / "d.npz")
    copy, path = pickle.loads(pickle.dumps(contents)), Path(contents.records[2].path)
    assert copy.sample(copy.records[2]).label == 2 and (contents.sample(contents.records[2]).image == STACK[2]).all()
    del contents
    assert not path.exists()
