import numpy as np
import torch
from torch.nn import functional

from lenscast import Sample
from lenscast.training.data.feature_augment import FeatureAugment, FeatureBatch, augment_features


def test_pixels_maps_boxes_and_masks_move_as_one():
    pixels = torch.zeros(12, 3, 96, 128)
    pixels[..., 32:64, 32:64] = 100
    mask = (pixels[0, 0] > 0).numpy().astype(np.uint8)
    sample = Sample(np.zeros((96, 128, 3), np.uint8), boxes=np.array([[32, 32, 64, 64]], np.float32), mask=mask)
    seen, samples = augment_features(
        FeatureBatch(pixels, [functional.avg_pool2d(pixels, 8)]),
        [sample] * 12,
        np.random.default_rng(0),
        FeatureAugment((True, False)),
    )
    for picture, cells, moved in zip(seen.pixels[:, 0], seen.maps[0][:, 0], samples, strict=True):
        bright = picture > picture.max() / 2
        assert (bright.numpy() != (moved.mask == 1)).sum() < 80
        centre = moved.boxes[0].reshape(2, 2).mean(0)[::-1]
        assert np.abs(bright.nonzero().numpy().mean(0) + 0.5 - centre).max() < 1
        assert np.abs(8 * ((cells > 50).nonzero().numpy().mean(0) + 0.5) - centre).max() < 4.5
    across = [each.boxes[0, 0] for each in samples]
    assert min(across) < 40
    assert max(across) > 56  # some were mirrored
