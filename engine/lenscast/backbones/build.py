"""From a name to a backbone."""

from lenscast.backbones.base import Backbone, CustomBackbone
from lenscast.backbones.catalog import CATALOG
from lenscast.backbones.dinov2 import Dinov2, Dinov2Maps
from lenscast.config import Config

_DINOV2_WIDTHS = {"dinov2-small": 384, "dinov2-base": 768}


def build_backbone(name: str, size: int) -> Backbone:
    """With random weights, and for the input side nearest to `size` that it accepts."""
    if name in _DINOV2_WIDTHS:
        return Dinov2(_DINOV2_WIDTHS[name], size, CATALOG[name].source)

    from lenscast.backbones.timm_net import TimmBackbone  # slow to import

    return TimmBackbone(_timm_name(name), size)


def build_for_maps(config: Config, name: str, shape: tuple[int, int], deepest: int) -> Backbone:
    """For inputs of this width and height. Stages with a longer stride than `deepest` are left out."""
    if config.backbones.net is not None:
        return CustomBackbone(config.backbones.net, max(shape))
    if name in _DINOV2_WIDTHS:
        return Dinov2Maps(_DINOV2_WIDTHS[name], shape, CATALOG[name].source)

    from lenscast.backbones.timm_net import TimmMaps

    return TimmMaps(_timm_name(name), shape, deepest)


def _timm_name(name: str) -> str:
    return CATALOG[name].source.removeprefix("timm/") if name in CATALOG else name
