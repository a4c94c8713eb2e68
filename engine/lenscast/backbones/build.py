"""From a name to a backbone."""

from lenscast.backbones.base import Backbone
from lenscast.backbones.catalog import CATALOG
from lenscast.backbones.dinov2 import Dinov2

_DINOV2_WIDTHS = {"dinov2-small": 384, "dinov2-base": 768}


def build_backbone(name: str, size: int) -> Backbone:
    """With random weights, and for the input side nearest to `size` that it accepts."""
    if name in _DINOV2_WIDTHS:
        return Dinov2(_DINOV2_WIDTHS[name], size, CATALOG[name].source)

    from lenscast.backbones.timm_net import TimmNet  # slow to import

    return TimmNet(CATALOG[name].source.removeprefix("timm/") if name in CATALOG else name, size)
