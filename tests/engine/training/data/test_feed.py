"""From the loader to tensors. The path that CUDA takes is run here on CPU tensors."""

import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from lenscast import LenscastError
from lenscast.aug import Chain
from lenscast.aug.chain import default_chain
from lenscast.datasets.loading.loader import Loader
from lenscast.training.data.feed import normalise_on_device, normalise_on_host
from lenscast.training.data.load_timing import time_loader
from lenscast_studio.cli import app
from support.drawn_projects import boxed, make_project, scene, table

MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.25, 0.3)
SIZES = [(80, 60), (300, 70), (72, 260), (500, 400)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    records = boxed(len(SIZES))
    pictures = {record.path: scene(n, *SIZES[n]) for n, record in enumerate(records)}
    return make_project(tmp_path_factory.mktemp("sizes"), records, "detect", pictures=pictures)


def loader_of(project, text):
    return Loader(project, project.index.get(project.index.ids()), project.config, (64, 48), Chain(text))


def batches(way, project, text, device="cpu"):
    return list(
        way(loader_of(project, text), [(epoch, range(4)) for epoch in range(5)], torch.device(device), MEAN, STD)
    )


def levels(batch):
    return (batch.cpu().permute(0, 2, 3, 1).numpy() * STD + MEAN) * 255


def test_batches_are_the_samples_normalised_and_channels_last(project):
    text = default_chain("classify")
    for epoch, (batch, labels) in enumerate(batches(normalise_on_host, project, text)):
        samples = [draft.finish() for draft in loader_of(project, text).load_batch(epoch, range(4))]
        assert [each.boxes.tolist() for each in labels] == [each.boxes.tolist() for each in samples]
        assert (batch.shape, batch.dtype) == ((4, 3, 48, 64), torch.float32)
        assert batch.is_contiguous(memory_format=torch.channels_last)
        assert np.abs(levels(batch) - np.stack([sample.image for sample in samples])).max() < 0.01


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        default_chain("classify"),
        "Flip => Hue(degrees=90) => Brightness(amount=0.9)",
        "Affine(degrees=40, scale=0.6, translate=0.4, fill=white) || Perspective(amount=0.3, fill=black)",
        "Letterbox => Contrast",
        "Noise => Mosaic => QuarterTurn => Rotate(degrees=45) => Grey@0.5",
    ],
)
def test_whole_batches_on_the_device_agree_with_the_cpu(project, text, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    pairs = zip(
        batches(normalise_on_host, project, text), batches(normalise_on_device, project, text, device), strict=True
    )
    for (expected, samples), (batch, labels) in pairs:
        assert batch.is_contiguous(memory_format=torch.channels_last)
        gaps = np.abs(levels(batch) - levels(expected))
        assert (gaps.mean() < 0.6, gaps.max() < 6) == (True, True), (gaps.mean(), gaps.max())
        assert [each.boxes.tolist() for each in labels] == [each.boxes.tolist() for each in samples]


def test_bench_load(project):
    arguments = ["bench", "load", str(project.folder), "--set", "core.image_size=32", "--set", "aug.chain=Flip@0.5"]
    said = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert (said["images_per_s"] > 0, said["image_size"], said["chain"]) == (True, 32, "Flip@0.5")


def test_a_table_has_no_images_to_time(tmp_path):
    with pytest.raises(LenscastError, match="no images"):
        time_loader(make_project(tmp_path, table(5), "regress"), {})
