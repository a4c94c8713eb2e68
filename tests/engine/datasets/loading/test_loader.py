"""The loader and its cache."""

import threading
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image

from lenscast import LenscastError
from lenscast.aug import Chain
from lenscast.aug.chain import default_chain
from lenscast.config import resolve
from lenscast.datasets.loading.cache import MB, SampleCache
from lenscast.datasets.loading.loader import Loader
from lenscast.labels.records import Record, Shape
from support.drawn_projects import boxed, classified, make_project, scene

RICH = "PhotoComposer => Mosaic@0.5 => RandAugment => Elastic@0.5 => CutMix@0.5"
WHOLE = (np.inf, np.inf)


def records_of(project):
    return project.index.get(project.index.ids())


def loader_of(project, text=RICH, workers=0, seed=0, **datasets):
    config = resolve({"core": {"num_workers": workers, "seed": seed}, "datasets": datasets})
    return Loader(project, records_of(project), config, (32, 24), Chain(text))


def cache_of(project, **datasets):
    return SampleCache(project, records_of(project), resolve({"datasets": datasets}))


def finished(drafts):
    return [lazy.finish() for lazy in drafts]


def seen(loader, epochs=(0, 1), batch=3):
    positions = range(len(loader.records))
    picks = [(epoch, positions[at : at + batch]) for epoch in epochs for at in positions[::batch]]
    return [(each.image.tobytes(), each.boxes.tobytes()) for made in loader.gather(picks, finished) for each in made]


def on_disk(project):
    return list((project.cache / "decoded").glob("*"))


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path, boxed(9), "detect")


@pytest.fixture
def large(tmp_path):
    """Eight pictures of 0.3 MB."""
    records = classified(a=8)
    return make_project(tmp_path, records, pictures={r.path: scene(n, 320, 320) for n, r in enumerate(records)})


def test_one_seed_gives_one_result_with_any_workers_batch_size_or_cache(project):
    expected = seen(loader_of(project))
    assert seen(loader_of(project, workers=1)) == seen(loader_of(project, workers=4), batch=2) == expected
    assert seen(loader_of(project, workers=4), epochs=[1]) == expected[9:], "a resumed run"
    for _ in ("writes the disk", "reads it"):
        assert seen(loader_of(project, workers=3, memory_cache_mb=0)) == expected
    assert seen(loader_of(project, memory_cache_mb=0, disk_cache_mb=0)) == expected


def test_augmentation_differs_across_samples_epochs_repeats_and_seeds(tmp_path):
    records = boxed(6)
    copies = make_project(tmp_path, records, "detect", pictures={record.path: scene(0) for record in records})
    loaders = [loader_of(copies, default_chain("classify"), 3, seed) for seed in (0, 1)]
    assert len({*seen(loaders[0]), *seen(loaders[1])}) == 24
    assert len({sample.image.tobytes() for sample in finished(loaders[0].load_batch(0, [2, 2, 2]))}) == 3


def test_a_result_does_not_depend_on_the_chains_used_before(project):
    loader, fine = loader_of(project), "Crop(width=20, height=20)"
    expected = seen(loader)
    assert seen(loader.with_chain(Chain(fine))) == seen(loader_of(project, fine))
    assert seen(loader) == expected


def test_a_shrunken_copy_gives_the_labels_and_pixel_sizes_of_the_original(tmp_path):
    record = Record("a.jpg", shapes=[Shape("nut", [200, 300, 600, 900])])
    project = make_project(tmp_path, [record], "detect", pictures={"a.jpg": scene(0, 1600, 1200)})
    (lazy,) = loader_of(project, "Flip").load_batch(0, [0])
    assert (lazy.sample.image.shape, lazy.width, lazy.height) == ((42, 56, 3), 1600, 1200)
    assert lazy.finish().boxes[0] == pytest.approx([20, 6, 28, 18])


def test_a_sample_is_decoded_once_and_cannot_be_written_into(project):
    loader = loader_of(project)
    expected = seen(loader)
    for record in loader.records:
        Image.new("RGB", (80, 60)).save(record.path)
    assert (seen(loader), on_disk(project)) == (expected, [])
    with pytest.raises(ValueError, match="read-only"):
        loader.load(0).sample.image[0] = 0


def test_memory_then_disk_each_stay_within_their_bound(large):
    cache = cache_of(large, memory_cache_mb=1, disk_cache_mb=1)

    def held(limit):
        images = [[cache.get(at, limit).sample.image for _ in range(2)] for at in range(8)]
        assert all(np.array_equal(*pair) for pair in images)
        return sum(first.nbytes for first, again in images if first is again)

    for limit in (WHOLE, (300, 300), WHOLE):  # finer and coarser pixels share the one bound
        assert MB / 2 < held(limit) <= MB
        assert MB / 2 < sum(path.stat().st_size for path in on_disk(large)) <= MB


def test_files_of_earlier_runs_give_way(large):
    names = []
    for limit in (WHOLE, (310, 310)):
        cache = cache_of(large, memory_cache_mb=0, disk_cache_mb=1)
        for at in range(8):
            cache.get(at, limit)
        names.append(set(on_disk(large)))
    assert ([len(each) for each in names], names[0] & names[1]) == ([3, 3], set())


def test_every_kind_of_label_survives_the_disk(tmp_path):
    shape = Shape("nut", [1, 2, 30, 40], polygons=[[1, 2, 30, 2, 9, 40]], points=[[3, 4, 2], [9, 9, 1]], text="größe")
    project = make_project(tmp_path, [Record("a.png", shapes=[shape])], "segment", mirror=[1, 0])
    decoded = cache_of(project, memory_cache_mb=0).get(0, WHOLE)
    (stored,) = on_disk(project)
    written = stored.stat().st_mtime_ns
    np.testing.assert_equal(astuple(cache_of(project, memory_cache_mb=0).get(0, WHOLE).sample), astuple(decoded.sample))
    assert (decoded.sample.mirror, stored.stat().st_mtime_ns) == ((1, 0), written)


def test_a_changed_picture_or_a_damaged_entry_is_decoded_again(project):
    for at in (0, 1):
        cache_of(project, memory_cache_mb=0).get(at, WHOLE)
    Image.fromarray(scene(77)).save(records_of(project)[0].path)
    assert np.array_equal(cache_of(project).get(0, WHOLE).sample.image, scene(77))
    for path in on_disk(project):
        path.write_bytes(path.read_bytes()[:500])
    assert np.array_equal(cache_of(project).get(1, WHOLE).sample.image, scene(1))


def test_a_cache_folder_that_cannot_be_written_only_costs_time(project):
    expected = seen(loader_of(project))
    project.cache.mkdir(exist_ok=True)
    (project.cache / "decoded").touch()
    assert seen(loader_of(project, workers=2, memory_cache_mb=0)) == expected


def test_a_missing_picture_is_named(project, tmp_path):
    (tmp_path / "source" / "04.png").unlink()
    with pytest.raises(LenscastError, match=r"04\.png"):
        seen(loader_of(project, workers=2))


def test_it_works_a_few_batches_ahead_and_leaves_no_thread(project):
    asked, before = [], set(threading.enumerate())
    batches = loader_of(project, workers=2).gather(((asked.append(n) or n, [0]) for n in range(999)), finished)
    next(batches)
    assert 2 < len(asked) <= 5
    batches.close()
    assert set(threading.enumerate()) <= before
