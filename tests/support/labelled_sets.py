"""Drawn pictures that hold any number of three coloured things, with Roboflow's sheet of them."""

import numpy as np
from PIL import Image

COLOURS = {"burr": (230, 40, 40), "dent": (40, 200, 60), "rust": (50, 70, 240)}


def draw_label_sets(folder, count=64, seed=0):
    """Every combination is as common as any other. It gives each file's labels."""
    folder.mkdir(parents=True)
    rng, sets = np.random.default_rng(seed), {}
    for number in range(count):
        pixels = rng.integers(90, 150, (48, 48, 3), np.uint8)
        labels = sets[f"{seed}-{number:03}.png"] = [name for bit, name in enumerate(COLOURS) if number >> bit & 1]
        for name, band in zip(labels, rng.permutation(3), strict=False):
            left = rng.integers(0, 28)
            pixels[16 * band + 1 : 16 * band + 15, left : left + 20] = COLOURS[name]
        Image.fromarray(pixels).save(folder / f"{seed}-{number:03}.png")
    rows = [[file, *(str(int(name in labels)) for name in COLOURS)] for file, labels in sets.items()]
    (folder / "_classes.csv").write_text("\n".join(map(", ".join, [["filename", *COLOURS], *rows])))
    return sets
