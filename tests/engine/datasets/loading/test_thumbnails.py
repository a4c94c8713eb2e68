import numpy as np
from PIL import Image

from lenscast.datasets.loading.thumbnails import SIDE, thumbnail


def noisy(path, shade):
    Image.fromarray(np.random.default_rng(shade).integers(shade, shade + 40, (400, 800, 3), np.uint8)).save(path)
    return str(path)


def test_a_large_file_is_decoded_once_and_again_when_it_changes(tmp_path):
    path, cache = noisy(tmp_path / "a.png", 20), tmp_path / "cache"
    assert thumbnail(path, cache).shape == (SIDE // 2, SIDE, 3)
    (kept,) = cache.rglob("*.jpg")
    Image.new("RGB", (4, 2)).save(kept)
    assert thumbnail(path, cache).shape == (2, 4, 3)
    kept.write_bytes(b"damaged")
    assert thumbnail(path, cache).shape == (SIDE // 2, SIDE, 3)
    assert thumbnail(noisy(tmp_path / "a.png", 200), cache).mean() > 200


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert thumbnail(noisy(tmp_path / "a.png", 20), tmp_path / "cache").shape[1] == SIDE


def test_thumbnails_are_upright_and_use_the_intensity_range(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "turned.jpg", exif=exif)
    assert thumbnail(str(tmp_path / "turned.jpg"), tmp_path).shape == (40, 20, 3)
    Image.fromarray(np.full((8, 8), 4095, np.uint16)).save(tmp_path / "deep.png")
    assert thumbnail(str(tmp_path / "deep.png"), tmp_path, (0, 4095)).min() == 255
