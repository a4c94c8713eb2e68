import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

import lenscast
from lenscast.backbones.download import DownloadError, download
from lenscast.core.progress import silent
from lenscast.labels import masks, rle
from lenscast.labels.outlines import Click, Outline, Prompt, patch_from, region_around, without_specks
from lenscast.models import outline as model
from support.drawn_projects import scene


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def disc(width, height, x, y, radius):
    rows, columns = np.ogrid[:height, :width]
    return (columns + 0.5 - x) ** 2 + (rows + 0.5 - y) ** 2 < radius**2


def outline_of(mask):
    return Outline(rle.decode_patch(rle.encode(mask), len(mask)))


@pytest.fixture(scope="module")
def outliner():
    try:
        return model._shared_outliner()
    except DownloadError:
        pytest.skip("the weights of SAM 2.1 cannot be downloaded here")


def test_a_box_and_a_point_to_leave_out_give_one_of_two_objects(outliner):
    image, ball = scene(0, 400, 240) // 4, disc(400, 240, 130, 110, 60)
    image[80:150, 185:300], image[ball] = (40, 200, 230), (230, 200, 40)
    found = lenscast.outline(image, box=(62, 42, 260, 178), points=[(130, 110)], exclude=[(240, 115)])
    assert (found.dtype, found.shape) == (bool, (240, 400))
    assert iou(found, ball) > 0.95


@pytest.mark.full
@pytest.mark.parametrize("prompt", [{"box": (2885, 385, 2915, 415)}, {"points": (2900, 400)}])
def test_a_speck_in_a_large_image_is_outlined_to_the_pixel(outliner, prompt):
    image, speck = scene(0, 4000, 3000) // 4 + 150, disc(4000, 3000, 2900, 400, 12)
    image[speck] = 30
    assert iou(lenscast.outline(image, **prompt), speck) > 0.9


@pytest.mark.full
def test_the_network_computes_what_the_reference_does(outliner):
    """The numbers are those of `Sam2Model` in transformers 5.27.1, for the same weights, image and prompts."""
    y, x = np.mgrid[:1024, :1024]
    image = np.stack([x // 8, y // 8, (x + y) // 16], 2).astype(np.uint8)
    image[(x - 400) ** 2 + (y - 600) ** 2 < 200**2], image[100:300, 600:900] = (230, 200, 40), (40, 200, 230)
    network = model.sam.Sam.load(download(model.SOURCE, silent))
    steps = []
    embedding = network.embed(torch.from_numpy(image), lambda *step: steps.append(step))
    assert steps == [(done, len(steps)) for done in range(len(steps))]
    points = (torch.tensor([[180, 380], [620, 820], [400, 600], [700, 200]]) + 0.5) / 1024
    clicked, scores = network(embedding, points[2:], torch.tensor([1, 0]))
    assert scores[1:].tolist() == pytest.approx([0.2684, 0.9613, 0.9904], abs=1e-3)
    assert clicked[1:].mean((1, 2)).tolist() == pytest.approx([1.0768, -7.9847, -9.4670], abs=1e-3)
    boxed, scores = network(embedding, points[:2], torch.tensor([2, 3]), clicked[1])
    assert scores[1:].tolist() == pytest.approx([0.0395, 0.9811, 0.9380], abs=1e-3)
    assert boxed[1:].mean((1, 2)).tolist() == pytest.approx([-0.3452, -8.8210, -5.8018], abs=1e-3)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({}, "give `points` on it, or a `box`"),
        ({"points": [], "exclude": [(3, 3)]}, "give `points` on it, or a `box`"),
        ({"points": [(81, 3)]}, r"\(81, 3\) is outside the image of 80 × 60"),
        ({"points": [(1, 2, 3)]}, "pairs of numbers"),
        ({"points": [(1, 2), (3,)]}, "pairs of numbers"),
        ({"points": [(1, float("nan"))]}, "pairs of numbers"),
        ({"points": [(1, 2)] * 257}, "at most 256"),
        ({"box": (1, 2, 3)}, "four numbers"),
        ({"box": [(1, 2, 3, 4)] * 2}, "four numbers"),
        ({"box": (30, 10, 20, 40)}, "no area"),
        ({"box": (90, 10, 120, 40)}, "no area"),
    ],
)
def test_a_bad_prompt_is_named(prompt, message):
    with pytest.raises(lenscast.LenscastError, match=message):
        lenscast.outline(scene(0), **prompt)


@pytest.mark.full
def test_offline_it_says_what_it_needs(tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "LENSCAST_HOME": str(tmp_path)}
    program = "import lenscast, numpy; lenscast.outline(numpy.zeros((9, 9), 'uint8'), points=[(4, 4)])"
    done = subprocess.run([sys.executable, "-c", program], env=offline, capture_output=True, text=True)
    assert "lenscast fetch-weights FOLDER facebook/sam2.1-hiera-tiny" in done.stderr
    assert str(tmp_path / "weights") in done.stderr


def test_a_copied_file_replaces_the_download_and_a_damaged_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("LENSCAST_HOME", str(tmp_path))
    (tmp_path / "weights" / model.SOURCE).mkdir(parents=True)
    (tmp_path / "weights" / model.SOURCE / "model.safetensors").write_text("<html>Sign in</html>")
    with pytest.raises(lenscast.LenscastError, match=r"hiera-tiny.model\.safetensors is damaged"):
        model.Outliner()


def test_specks_and_pinholes_go_but_a_bore_and_what_was_clicked_stay():
    washer = disc(256, 256, 100, 100, 60) & ~disc(256, 256, 100, 100, 20)
    noisy = washer.copy()
    noisy[200:203, 200:203] = noisy[220:223, 20:23] = True
    noisy[60:62, 100:102] = noisy[140:142, 100:102] = False
    cleaned = without_specks(np.where(noisy, 5, -5).astype(np.float32), [(21, 221, True), (100, 140, False)]) > 0
    washer[220:223, 20:23], washer[140:142, 100:102] = True, False
    assert np.array_equal(cleaned, washer)


@pytest.mark.parametrize("region", [(0, 0, 256, 256), (30, 50, 1030, 650), (5, 5, 69, 105)])
def test_logits_are_stretched_over_their_region(region):
    logits = cv2.GaussianBlur(np.where(disc(256, 256, 200, 90, 70), 5, -5).astype(np.float32), (0, 0), 2)
    left, top, right, bottom = region
    found, expected = np.zeros((2, 700, 1100), bool)
    patch = patch_from(logits, region)
    patch.of(found)[:] = patch.inside
    expected[top:bottom, left:right] = cv2.resize(logits, (right - left, bottom - top)) > 0
    assert iou(found, expected) > 0.998
    assert list(patch.box) == rle.bounds(found)
    assert not patch_from(-np.abs(logits) - 1, region).inside.size


def test_an_outline_becomes_each_kind_of_object():
    ball = disc(200, 100, 60, 50, 30)
    assert outline_of(ball).shape("a", "box", 200, 100).box == [30, 20, 90, 80]
    polygon = outline_of(ball).shape("a", "polygon", 200, 100)
    assert len(polygon.polygons[0]) < 80
    assert iou(masks.region(polygon, 200, 100), ball) > 0.96
    washer = ball & ~disc(200, 100, 60, 50, 10)
    assert np.array_equal(masks.region(outline_of(washer).shape("a", "polygon", 200, 100), 200, 100), washer)
    corners = [20, 40, 160, 12, 164, 32, 24, 60]
    word = cv2.fillPoly(np.zeros((100, 200), np.uint8), [np.reshape(corners, (4, 2))], 1) > 0
    assert outline_of(word).shape("a", "rotated box", 200, 100).polygons == [pytest.approx(corners, abs=2)]


def test_a_scratch_one_pixel_wide_keeps_its_pixels_as_a_polygon():
    scratch = np.zeros((20, 60), bool)
    scratch[19, 5:60] = True
    assert np.array_equal(masks.region(outline_of(scratch).shape("a", "polygon", 60, 20), 60, 20), scratch)


def test_a_region_stays_within_its_image():
    assert region_around([(990, 5), (1000, 15)], 1, 1000, 800) == (936, 0, 1000, 64)
    assert region_around([(10, 10)], 1, 40, 30) == (0, 0, 40, 30)
    assert region_around(Prompt((100, 100, 200, 150), (Click(300, 120),)).points(), 0.1, 1000, 800) == (
        80,
        80,
        320,
        170,
    )
