"""Small data sets that tests draw for themselves, and a network that learns them in a second."""

import numpy as np
from PIL import Image, ImageDraw

QUICK = {"backbones.name": "test_resnet", "backbones.pretrained": False, "core.image_size": 32, "core.epoch_num": 2}
"""Settings for a real run that needs no download."""


def draw_shape(kind, rng, size=(48, 48)):
    picture = Image.fromarray(rng.integers(0, 60, (size[1], size[0], 3), np.uint8))
    x, y = (rng.uniform(0.4, 0.6) * side for side in size)
    r, colour = rng.uniform(0.22, 0.35) * min(size), tuple(rng.integers(150, 256, 3).tolist())
    pen = ImageDraw.Draw(picture)
    if kind == "disc":
        pen.ellipse((x - r, y - r, x + r, y + r), colour)
    elif kind == "bar":
        pen.rectangle((x - r / 4, y - r, x + r / 4, y + r), colour)
    else:
        pen.rectangle((x - r, y - r / 4, x + r, y + r / 4), colour)
    return picture


def draw_shapes(folder, counts=20, seed=0, size=(48, 48)):
    """Class folders; `counts` is one number for the three classes, or a number for each that is wanted."""
    rng = np.random.default_rng(seed)
    for kind, count in (dict.fromkeys(("bar", "dash", "disc"), counts) if isinstance(counts, int) else counts).items():
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            draw_shape(kind, rng, size).save(folder / kind / f"{seed}-{number:03}.png")
    return folder
