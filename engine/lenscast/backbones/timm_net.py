"""Any timm model as a backbone."""

import sys

import timm
from torch import Tensor, nn

from lenscast.backbones.base import Backbone, Features
from lenscast.backbones.catalog import CATALOG
from lenscast.core.errors import LenscastError, suggestion

_MAPS = 3  # the deepest stages


class TimmBackbone(Backbone):
    def __init__(self, name: str, size: int) -> None:
        super().__init__()
        try:
            cfg = timm.models.get_pretrained_cfg(name, allow_unregistered=False)
        except RuntimeError:
            hint = suggestion(name, [*CATALOG, *timm.list_models()])
            raise LenscastError(f"There is no backbone named '{name}'.{hint}") from None
        self.mean, self.std = tuple(cfg.mean), tuple(cfg.std)
        self.source = cfg.hf_hub_id and (
            f"timm/{cfg.architecture}.{cfg.tag}" if cfg.hf_hub_id == "timm/" else cfg.hf_hub_id
        )
        self.size = max(32, size)
        self.net = timm.create_model(name, num_classes=0)
        if cfg.fixed_input_size:
            self.lr, self.size = 5e-5, cfg.input_size[-1]
            if isinstance(self.net, timm.models.VisionTransformer):  # its position embeddings can be resampled
                patch = self.net.patch_embed.patch_size[0]
                self.size = max(1, round(size / patch)) * patch
                self.net = timm.create_model(name, num_classes=0, img_size=self.size)

    def forward(self, images: Tensor) -> Features:
        if not hasattr(self.net, "forward_intermediates"):
            return Features(self.net(images), [])
        final, maps = self.net.forward_intermediates(images)
        return Features(self.net.forward_head(final, pre_logits=True), list(maps[-_MAPS:]))

    def layers(self) -> list[list[nn.Parameter]]:
        if not hasattr(self.net, "group_matcher"):
            return super().layers()
        groups = timm.models.group_parameters(self.net, self.net.group_matcher(coarse=False))
        return [[self.net.get_parameter(name) for name in groups[number]] for number in sorted(groups)]

    def load_published(self, weights: dict[str, Tensor]) -> None:
        adapt = getattr(sys.modules[type(self.net).__module__], "checkpoint_filter_fn", None)
        weights = adapt(weights, self.net) if adapt else weights
        missing = self.net.load_state_dict(weights, strict=False).missing_keys  # their classifier is left over
        if missing:
            raise KeyError(missing[0])

    def fold(self) -> None:
        self.net = timm.utils.reparameterize_model(self.net, inplace=True)


class TimmMaps(TimmBackbone):
    """For feature maps alone: from a stride of 4, and no deeper than a task needs."""

    def __init__(self, name: str, shape: tuple[int, int], deepest: int) -> None:
        super().__init__(name, max(shape))
        self.size = max(shape)
        if isinstance(self.net, timm.models.VisionTransformer):
            self.net = timm.create_model(name, num_classes=0, dynamic_img_size=True, dynamic_img_pad=True)
        if not hasattr(self.net, "prune_intermediate_layers"):
            raise LenscastError(f"The backbone '{name}' gives no feature maps. See 'lenscast backbones' for others.")
        strides = [stage["reduction"] for stage in self.net.feature_info]
        self.stages = [at for at, stride in enumerate(strides) if 4 <= stride <= max(deepest, min(strides))][-4:]
        self.net.prune_intermediate_layers(self.stages)

    def halve_horizontal_stride(self) -> None:
        """Its last stage then halves only the height, if it halves by convolutions that can do that."""
        stage = self.net.get_submodule(self.net.feature_info[self.stages[-1]]["module"])
        leaves = (layer for layer in stage.modules() if not any(layer.children()))
        strided = [layer for layer in leaves if getattr(layer, "stride", 1) in (2, (2, 2))]
        layers = [layer for layer in strided if type(layer) is nn.Conv2d and layer.kernel_size[1] % 2]
        if layers == strided:
            for layer in layers:
                layer.stride = 2, 1

    def forward(self, images: Tensor) -> Features:
        maps = self.net.forward_intermediates(images, self.stages, stop_early=True, intermediates_only=True)
        return Features(maps[-1].mean((2, 3)), maps)
