"""Drawn pictures of a good part that lies anywhere in the frame, and of the same part with a defect."""

import cv2
import numpy as np
from PIL import Image

PATCH_NET = """
import torch
from torch import nn
from lenscast.config import new

config = new()
torch.manual_seed(0)
config.backbones.net = nn.Sequential(nn.Conv2d(3, 16, 3, 1, 1), nn.ReLU(), nn.AvgPool2d(8))
config.core.image_size = 64
config.core.precision = "fp32"
"""
"""A config.py whose network is too small to know shapes, but sees a stain."""


def draw_part(path, seed, stain=None, mask=None, size=(96, 96)):
    """`stain` is the colour of a defect. Returns its box."""
    rng, (width, height) = np.random.default_rng(seed), size
    picture, painted = np.full((height, width, 3), 60, np.uint8), np.zeros((height, width), np.uint8)
    x, y = (int(rng.integers(30, side - 30)) for side in size)
    cv2.circle(picture, (x, y), 26, (170, 170, 170), -1)
    if stain:
        picture[y - 7 : y + 7, x - 7 : x + 7], painted[y - 7 : y + 7, x - 7 : x + 7] = stain, 255
    for file, pixels in (path, (picture + rng.normal(0, 6, picture.shape)).clip(0, 255)), (mask, painted):
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(file)
    return [x - 7, y - 7, x + 7, y + 7]


def draw_parts(folder, count, seed=0, stain=None, size=(96, 96)):
    for number in range(count):
        draw_part(folder / f"{number:03}.png", seed + number, stain, size=size)
    return folder


def draw_mvtec(folder, good=20, tests=4):
    """MVTec's tree, in which every folder has the same file names."""
    draw_parts(folder / "train" / "good", good)
    draw_parts(folder / "test" / "good", tests, 100)
    for seed, (name, colour) in enumerate({"rust": (220, 40, 0), "paint": (0, 60, 230)}.items(), 2):
        for number in range(tests):
            mask = folder / "ground_truth" / name / f"{number:03}_mask.png"
            draw_part(folder / "test" / name / f"{number:03}.png", 100 * seed + number, colour, mask)
    return folder
