"""SAM 2.1 (arXiv:2408.00714) for single images: timm's Hiera as the encoder, and a prompt encoder and mask decoder.

The attributes are named as the published weights name them. The parts that track objects in a video are left out.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.layers import LayerNorm2d
from timm.models.hieradet_sam2 import HieraDet
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lenscast.core.errors import LenscastError

SIDE = 1024  # pixels of the square to which an image is stretched
MASK_SIDE = 256
BACKGROUND, OBJECT, TOP_LEFT, BOTTOM_RIGHT = range(4)  # what a point of a prompt marks
_WIDTH, _HEADS, _GRID = 256, 8, 64
_GLOBAL_BLOCKS = 5, 7, 9  # of the encoder; the others attend within windows
_CHUNKS = 16  # of the queries of such a block
_LINEAR_CHUNKS = 6  # of the rows of each of the encoder's linear layers
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TIMM_NAMES = {"layer_norm": "norm", "mlp.proj_in": "mlp.fc1", "mlp.proj_out": "mlp.fc2", ".projection": ".proj"}


class Embedding(NamedTuple):
    """All that the decoder needs of an image: 16 MB."""

    stride4: Tensor  # 1, 32, 256, 256
    stride8: Tensor  # 1, 64, 128, 128
    stride16: Tensor  # 1, 256, 64, 64


class Sam(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = HieraDet(
            stages=(1, 2, 7, 2), global_att_blocks=_GLOBAL_BLOCKS, weight_init="skip", fix_init=False
        )
        self.encoder.head = nn.Identity()
        self.neck = nn.ModuleList(nn.Conv2d(channels, _WIDTH, 1) for channels in (768, 384, 192, 96))
        self.no_memory_embedding = nn.Parameter(torch.zeros(1, 1, _WIDTH))
        self.prompt_encoder, self.mask_decoder = _PromptEncoder(), _MaskDecoder()

    @classmethod
    def load(cls, file: Path) -> "Sam":
        network = cls()
        try:
            stored = {_own_name(name): tensor for name, tensor in load_file(file).items()}
            network.load_state_dict({name: stored[name] for name in network.state_dict()})
        except (SafetensorError, KeyError, RuntimeError) as error:
            message = f"{file} is damaged, or does not hold the weights of SAM 2.1 tiny. Delete it and try again."
            raise LenscastError(message) from error
        return network.eval().requires_grad_(False)

    def embed(self, image: Tensor, report: Callable[[int, int], object] = lambda done, total: None) -> Embedding:
        """`image` is SIDE, SIDE, 3 bytes of RGB. `report` gets the steps done and their total, before each step."""
        pixels = (image / 255 - torch.tensor(_MEAN, device=image.device)) / torch.tensor(_STD, device=image.device)
        layers = sum(isinstance(layer, nn.Linear) for layer in self.encoder.modules())
        with _InSteps(report, _LINEAR_CHUNKS * layers + _CHUNKS * len(_GLOBAL_BLOCKS)):
            stages = self.encoder.forward_intermediates(pixels.permute(2, 0, 1)[None], intermediates_only=True)
        stride32, stride16, stride8, stride4 = (conv(maps) for conv, maps in zip(self.neck, stages[::-1], strict=True))
        stride16 = stride16 + functional.interpolate(stride32, scale_factor=2) + self.no_memory_embedding.view(-1, 1, 1)
        levels = self.mask_decoder.conv_s0(stride4), self.mask_decoder.conv_s1(stride8), stride16
        return Embedding(*(maps.float().contiguous(memory_format=torch.channels_last) for maps in levels))

    def forward(
        self, embedding: Embedding, points: Tensor, kinds: Tensor, previous: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Give the logits of four masks (4, 256, 256) and the IoU that is predicted for each.

        The first mask is trained for prompts of several points, and the other three for a prompt that is ambiguous.
        `points` is N, 2 fractions of the width and height, and `previous` the logits of an earlier answer.
        """
        prompts = self.prompt_encoder
        dense = prompts.no_mask_embed.weight if previous is None else prompts.mask_embed(previous[None, None])
        image = _as_tokens(embedding.stride16) + dense
        return self.mask_decoder(prompts(points, kinds), image, prompts.grid(), embedding)


class _InSteps(TorchFunctionMode):
    """Divides linear layers and global attention into short steps, and reports before each.

    A click shares the processor with the step that is under way, so a long one would delay its outline.
    """

    def __init__(self, report: Callable[[int, int], object], total: int) -> None:
        super().__init__()
        self._report, self._done, self._total = report, 0, total

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is functional.scaled_dot_product_attention and args[0].shape[2] == _GRID**2:
            return torch.cat([self._step(func, (part, *args[1:]), kwargs) for part in args[0].chunk(_CHUNKS, 2)], 2)
        if func is functional.linear:
            parts = args[0].flatten(0, -2).tensor_split(_LINEAR_CHUNKS)
            rows = torch.cat([self._step(func, (part, *args[1:]), kwargs) for part in parts])
            return rows.unflatten(0, args[0].shape[:-1])
        return func(*args, **kwargs or {})

    def _step(self, func: Any, args: tuple, kwargs: dict | None) -> Tensor:
        self._report(self._done, self._total)
        self._done += 1
        return func(*args, **kwargs or {})


def _own_name(name: str) -> str:
    if name.startswith("vision_encoder.backbone."):
        for published, timm in _TIMM_NAMES.items():
            name = name.replace(published, timm)
    return (
        name.replace("vision_encoder.backbone.", "encoder.")
        .replace("vision_encoder.neck.convs.", "neck.")
        .replace("shared_embedding.positional_embedding", "frequencies")
        .replace("mask_decoder.transformer.", "mask_decoder.")
    )


def _as_tokens(maps: Tensor) -> Tensor:
    """From 1, C, H, W to H × W, C."""
    return maps[0].permute(1, 2, 0).flatten(0, 1)


class _PromptEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(torch.zeros(2, _WIDTH // 2))
        self.point_embed = nn.Embedding(4, _WIDTH)
        self.not_a_point_embed, self.no_mask_embed = nn.Embedding(1, _WIDTH), nn.Embedding(1, _WIDTH)
        self.mask_embed = _MaskEncoder()
        self._grid: Tensor | None = None

    def forward(self, points: Tensor, kinds: Tensor) -> Tensor:
        return torch.cat([self._fourier(points) + self.point_embed(kinds), self.not_a_point_embed.weight])

    def grid(self) -> Tensor:
        """The position of each of the image's tokens."""
        if self._grid is None:
            centres = (torch.arange(_GRID, device=self.frequencies.device) + 0.5) / _GRID
            self._grid = self._fourier(torch.cartesian_prod(centres, centres).flip(1))
        return self._grid

    def _fourier(self, points: Tensor) -> Tensor:
        angles = 2 * math.pi * (2 * points - 1) @ self.frequencies
        return torch.cat([angles.sin(), angles.cos()], dim=1)


class _MaskEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.layer_norm1 = nn.Conv2d(1, 4, 2, 2), LayerNorm2d(4)
        self.conv2, self.layer_norm2 = nn.Conv2d(4, 16, 2, 2), LayerNorm2d(16)
        self.conv3 = nn.Conv2d(16, _WIDTH, 1)

    def forward(self, logits: Tensor) -> Tensor:
        maps = functional.gelu(self.layer_norm1(self.conv1(logits)))
        return _as_tokens(self.conv3(functional.gelu(self.layer_norm2(self.conv2(maps)))))


class _Mlp(nn.Module):
    def __init__(self, hidden: int, outputs: int, depth: int) -> None:
        super().__init__()
        self.proj_in, self.proj_out = nn.Linear(_WIDTH, hidden), nn.Linear(hidden, outputs)
        self.layers = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(depth - 2))

    def forward(self, tokens: Tensor) -> Tensor:
        for layer in (self.proj_in, *self.layers):
            tokens = layer(tokens).relu()
        return self.proj_out(tokens)


class _Attention(nn.Module):
    """The image has 4,096 tokens and a prompt about ten, so the image's projections are folded into the prompt's.

    That computes the same as projecting the image, in about half the time. In the subscripts, t is a token of the
    prompt, h a head, d a channel of a head, and c a channel of a token.
    """

    def __init__(self, inner: int = _WIDTH // 2) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj = (nn.Linear(_WIDTH, inner) for _ in range(3))
        self.o_proj = nn.Linear(inner, _WIDTH)
        self._scale = (inner // _HEADS) ** -0.5

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """For few queries. The keys' bias adds the same to all scores of a query, so the softmax drops it."""
        folded = torch.einsum("thd,hdc->htc", _by_head(self.q_proj(queries), 1), _by_head(self.k_proj.weight, 0))
        mixed = (folded * self._scale @ keys.T).softmax(2) @ values
        heads = torch.einsum("htc,hdc->thd", mixed, _by_head(self.v_proj.weight, 0))
        return self.o_proj(heads.flatten(1) + self.v_proj.bias)

    def for_few_keys(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        keys, values = _by_head(self.k_proj(keys), 1) * self._scale, _by_head(self.v_proj(values), 1)
        scores = torch.einsum("thd,hdc->htc", keys, _by_head(self.q_proj.weight, 0)) @ queries.T
        scores += torch.einsum("thd,hd->ht", keys, _by_head(self.q_proj.bias, 0))[..., None]
        folded = torch.einsum("thd,chd->htc", values, _by_head(self.o_proj.weight, 1))
        return torch.addmm(self.o_proj.bias, scores.softmax(1).flatten(0, 1).T, folded.flatten(0, 1))


def _by_head(tensor: Tensor, dim: int) -> Tensor:
    return tensor.unflatten(dim, (_HEADS, -1))


class _TwoWayBlock(nn.Module):
    """The prompt's tokens attend to each other and to the image, and then the image attends to them."""

    def __init__(self, first: bool) -> None:
        super().__init__()
        self._first = first
        self.self_attn, self.mlp = _Attention(_WIDTH), _Mlp(2048, _WIDTH, 2)
        self.cross_attn_token_to_image, self.cross_attn_image_to_token = _Attention(), _Attention()
        self.layer_norm1, self.layer_norm2, self.layer_norm3, self.layer_norm4 = map(nn.LayerNorm, [_WIDTH] * 4)

    def forward(self, tokens: Tensor, image: Tensor, prompt: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
        if self._first:
            tokens = self.layer_norm1(self.self_attn(tokens, tokens, tokens))
        else:
            tokens = self.layer_norm1(tokens + self.self_attn(tokens + prompt, tokens + prompt, tokens))
        placed = image + grid
        tokens = self.layer_norm2(tokens + self.cross_attn_token_to_image(tokens + prompt, placed, image))
        tokens = self.layer_norm3(tokens + self.mlp(tokens))
        change = self.cross_attn_image_to_token.for_few_keys(placed, tokens + prompt, tokens)
        return tokens, self.layer_norm4(change.add_(image))


class _MaskDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.obj_score_token, self.iou_token, self.mask_tokens = (nn.Embedding(count, _WIDTH) for count in (1, 1, 4))
        self.layers = nn.ModuleList([_TwoWayBlock(first=True), _TwoWayBlock(first=False)])
        self.final_attn_token_to_image, self.layer_norm_final_attn = _Attention(), nn.LayerNorm(_WIDTH)
        self.conv_s0, self.conv_s1 = nn.Conv2d(_WIDTH, 32, 1), nn.Conv2d(_WIDTH, 64, 1)
        self.upscale_conv1, self.upscale_conv2 = nn.ConvTranspose2d(_WIDTH, 64, 2, 2), nn.ConvTranspose2d(64, 32, 2, 2)
        self.upscale_layer_norm = LayerNorm2d(64)
        self.output_hypernetworks_mlps = nn.ModuleList(_Mlp(_WIDTH, 32, 3) for _ in range(4))
        self.iou_prediction_head = _Mlp(_WIDTH, 4, 3)

    def forward(self, points: Tensor, image: Tensor, grid: Tensor, embedding: Embedding) -> tuple[Tensor, Tensor]:
        tokens = prompt = torch.cat(
            [self.obj_score_token.weight, self.iou_token.weight, self.mask_tokens.weight, points]
        )
        for layer in self.layers:
            tokens, image = layer(tokens, image, prompt, grid)
        tokens = self.layer_norm_final_attn(
            tokens + self.final_attn_token_to_image(tokens + prompt, image + grid, image)
        )
        maps = image.view(1, _GRID, _GRID, _WIDTH).permute(0, 3, 1, 2)
        maps = functional.gelu(self.upscale_layer_norm(self.upscale_conv1(maps).add_(embedding.stride8)))
        maps = functional.gelu(self.upscale_conv2(maps).add_(embedding.stride4))
        kernels = torch.stack([mlp(tokens[2 + number]) for number, mlp in enumerate(self.output_hypernetworks_mlps)])
        logits = (kernels @ _as_tokens(maps).T).unflatten(1, maps.shape[2:])
        return logits, self.iou_prediction_head(tokens[1]).sigmoid()
