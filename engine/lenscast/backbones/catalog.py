"""The short list of backbones that we recommend. Any other timm name works too."""

import json
from dataclasses import dataclass

from lenscast.core import home


@dataclass(frozen=True)
class CatalogEntry:
    name: str
    title: str
    use: str
    source: str  # its repository on Hugging Face
    parameters: float  # millions, without a classifier
    licence: str  # of the weights
    weights_tested: bool  # the others have been run untrained only


CATALOG = {
    entry.name: entry
    for entry in (
        CatalogEntry(
            "dinov2-small",
            "DINOv2 small",
            "The best from few images",
            "facebook/dinov2-small",
            21.6,
            "Apache-2.0",
            True,
        ),
        CatalogEntry(
            "dinov2-base", "DINOv2 base", "The most accurate", "facebook/dinov2-base", 85.7, "Apache-2.0", True
        ),
        CatalogEntry("resnet18", "ResNet-18", "Runs everywhere", "timm/resnet18.a1_in1k", 11.2, "Apache-2.0", True),
        CatalogEntry("resnet50", "ResNet-50", "The usual reference", "timm/resnet50.a1_in1k", 23.5, "Apache-2.0", True),
        CatalogEntry(
            "mobilenetv3", "MobileNetV3", "For phones", "timm/mobilenetv3_large_100.ra_in1k", 4.2, "Apache-2.0", True
        ),
        CatalogEntry(
            "mobilenetv3-small",
            "MobileNetV3 small",
            "For the weakest devices",
            "timm/mobilenetv3_small_100.lamb_in1k",
            1.5,
            "Apache-2.0",
            True,
        ),
        CatalogEntry(
            "repvgg", "RepVGG-A0", "Plain 3×3 layers once exported", "timm/repvgg_a0.rvgg_in1k", 7.8, "MIT", False
        ),
        CatalogEntry("regnet", "RegNetY-400MF", "Small and regular", "timm/regnety_004.pycls_in1k", 3.9, "MIT", False),
        CatalogEntry(
            "efficientnet",
            "EfficientNet-B0",
            "Accurate for its size",
            "timm/efficientnet_b0.ra_in1k",
            4.0,
            "Apache-2.0",
            True,
        ),
        CatalogEntry(
            "convnext",
            "ConvNeXt nano",
            "A modern convolutional network",
            "timm/convnext_nano.in12k_ft_in1k",
            15.0,
            "Apache-2.0",
            False,
        ),
    )
}

PPOCR, PPOCR_TITLE = "ppocr-v6-small", "PP-OCRv6 small"  # two networks, which only the text tasks can use
FROM_SCRATCH = "resnet18"  # the default where there are no pretrained weights
LATENCIES_FILE = "latencies.json"


def known_latencies() -> dict[str, float]:
    """Milliseconds an image at 224 px on this computer, for those that `timing.measure_latencies` has timed."""
    path = home.settings_folder() / LATENCIES_FILE
    return json.loads(path.read_bytes()) if path.is_file() else {}
