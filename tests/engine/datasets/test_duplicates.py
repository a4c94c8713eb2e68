import io

import cv2
import numpy as np
import pytest
from PIL import Image

from lenscast.core.fingerprints import component_roots, duplicate_clusters, fingerprint
from lenscast.core.images import read_image
from support.drawn_projects import scene


def found(pictures):
    return duplicate_clusters([fingerprint(picture) for picture in pictures])


def recompressed(picture):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=40)
    return read_image(file.getvalue())


CHANGES = {
    "smaller": lambda picture: cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "recompressed": recompressed,
    "darker": lambda picture: (picture * 0.8).astype(np.uint8),
    "trimmed": lambda picture: picture[1:-1, 2:-2],
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_copies_are_found_among_many_pictures_and_nothing_else_is(change):
    pictures = [scene(seed, 160, 120) for seed in range(600)]
    family = found(pictures + [CHANGES[change](picture) for picture in pictures[:50]])
    assert family[:600].tolist() == list(range(600))
    assert np.mean(family[600:] == np.arange(50)) >= 0.96


def test_parts_on_one_fixture_are_not_one_family():
    chance, fixture = np.random.default_rng(0), scene(0)
    pictures = [cv2.circle(fixture.copy(), chance.integers(15, 45, 2).tolist(), 3, (0, 0, 0), -1) for _ in range(60)]
    assert np.bincount(found(pictures)).max() <= 4


def surface(seed, width=200, height=160):
    """All have the same lighting, and each a faint grain of its own."""
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 25, (height, width)), None, 2)
    return np.dstack([120 + 50 * np.sin(np.arange(width) / 30) + grain] * 3).astype(np.uint8)


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: recompressed((255 * (picture[6:, 21:-3] / 255) ** 1.8).astype(np.uint8)),
        lambda picture: picture[:, ::-1].copy(),
        lambda picture: picture[::-1].copy(),
    ],
)
def test_one_surface_is_told_from_others_of_its_kind_though_cropped_darkened_or_flipped(change):
    pictures = [surface(seed) for seed in range(80)]
    family = found(pictures + [change(picture) for picture in pictures[:20]])
    assert family.tolist() == [*range(80), *range(20)]


def test_flipped_copies_are_found_in_a_set_too_large_to_compare_every_two():
    pictures = [surface(seed, 112, 96) for seed in range(2100)]
    family = found(pictures + [picture[:, ::-1].copy() for picture in pictures[:50]])
    assert family[:2100].tolist() == list(range(2100))
    assert np.mean(family[2100:] == np.arange(50)) >= 0.9


def test_a_fixture_with_a_grain_does_not_tie_the_parts_on_it():
    chance, fixture = np.random.default_rng(0), surface(99)
    parts = [cv2.circle(fixture.copy(), chance.integers(20, 140, 2).tolist(), 12, (0, 0, 0), -1) for _ in range(20)]
    assert np.bincount(found(parts + [surface(seed) for seed in range(60)])).max() <= 3


def test_a_fingerprint_stored_without_a_grain_still_matches():
    whole = [fingerprint(scene(seed, 160, 120)) for seed in range(20)]
    assert duplicate_clusters([*whole, whole[3][:124]]).tolist() == [*range(20), 3]


def test_one_pattern_in_two_colours_is_two_pictures():
    red = scene(1) * np.array([1, 0.3, 0.3])
    assert found([red.astype(np.uint8), red[..., ::-1].astype(np.uint8)]).tolist() == [0, 1]


def test_blank_pictures_and_tiny_sets_do_no_harm():
    assert found([np.full((1, 1, 3), shade, np.uint8) for shade in (0, 128, 255)]).tolist() == [0, 1, 2]
    assert found([scene(0)]).tolist() == [0]


def test_chains_of_pairs_become_one_family():
    assert component_roots(7, np.array([[5, 3], [1, 2], [3, 2], [6, 4]])).tolist() == [0, 1, 1, 1, 4, 1, 4]
