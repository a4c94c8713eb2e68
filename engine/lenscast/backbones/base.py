from typing import NamedTuple

from torch import Tensor, nn


class Features(NamedTuple):
    summary: Tensor  # N, D: the whole sample in one vector
    maps: list[Tensor]  # each N, C, H, W, from shallow to deep; some backbones have none


class Backbone(nn.Module):
    """Its `forward` gives `Features`."""

    size: int | None = None  # the side of its input, once rounded
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    lr = 5e-4  # a good peak for fine-tuning it with AdamW
    worthwhile_epochs = 3  # fewer epochs of fine-tuning gain less than the same work on its frozen maps
    source: str | None = None  # the repository of its published weights

    def layers(self) -> list[list[nn.Parameter]]:
        """Its parameters in groups from input to output, for freezing and for layer-wise rates."""
        groups = (list(module.parameters(recurse=False)) for module in self.modules())
        return [group for group in groups if group]

    def load_published(self, weights: dict[str, Tensor]) -> None:
        """Take weights under the names that their publisher gave them; raise KeyError or RuntimeError on a misfit."""
        self.load_state_dict(weights)

    def keep_columns(self) -> None:
        """Where it can, give a deepest map that is twice as wide, with the same weights."""

    def fold(self) -> None:
        """Merge what only training needs apart, in place, before an export."""
