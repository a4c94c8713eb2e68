"""The loss of a detector's head."""

import torch
from torch import Tensor
from torch.nn import functional

from lenscast.models.box_targets import HEAT, HEAT_WEIGHT, LABEL, SIDES, SIDES_WEIGHT, WEIGHT
from lenscast.models.network import NetworkOutput, named_outputs
from lenscast.runtime.decoders.box_voting import SPREADS
from lenscast.runtime.decoders.outputs import OUTPUT


def box_loss(outputs: NetworkOutput, targets: Tensor) -> Tensor:
    """A focal loss towards the heat, and near each centre the class and the box's generalised IoU.

    If the head gives spreads, every cell inside a box also learns its sides, and how far off it is likely to be.
    """
    maps = named_outputs(outputs)
    main, heat = maps[OUTPUT], targets[:, HEAT]
    entropy = functional.binary_cross_entropy_with_logits(main[:, 0], heat, reduction="none")
    loss = (entropy * (main[:, 0].sigmoid() - heat).square() * targets[:, HEAT_WEIGHT]).sum()

    predicted, target = at_cells(targets[:, WEIGHT] > 0, main, targets)
    classes, sides = predicted[:, 1:-4], predicted[:, -4:]
    per_cell = functional.cross_entropy(classes, target[:, LABEL].long(), reduction="none", label_smoothing=0.02)
    per_cell = per_cell + 2 * (1 - _generalised_iou(sides.clamp(max=8).exp() - 1, target[:, SIDES]))
    loss = loss + ((per_cell + _side_errors(sides, target).mean(1)) * target[:, WEIGHT]).sum()

    if SPREADS in maps:
        sides, spreads, target = at_cells(targets[:, SIDES_WEIGHT] > 0, main[:, -4:], maps[SPREADS], targets)
        errors, spreads = _side_errors(sides, target), spreads.clamp(-5, 2)
        likelihood = errors.detach() * (-spreads).exp() + spreads + 5  # of a Laplace distribution, kept above zero
        per_side = errors * (-spreads.detach() / 2).exp() + 0.25 * likelihood
        loss = loss + (per_side.mean(1) * target[:, SIDES_WEIGHT]).sum()
    return loss / object_count(targets)


def object_count(targets: Tensor) -> Tensor:
    """What a sum over objects is divided by. It is at least the number of samples."""
    return targets[:, WEIGHT].sum().clamp(min=len(targets))


def at_cells(chosen: Tensor, *maps: Tensor) -> list[Tensor]:
    """The values of maps of N, C, H, W at the cells that a mask of N, H, W chooses, each as cells, C."""
    return [each.permute(0, 2, 3, 1)[chosen] for each in maps]


def _side_errors(sides: Tensor, target: Tensor) -> Tensor:
    return (sides - (target[:, SIDES] + 1).clamp(min=0.1).log()).abs()


def _generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    def area(sides: Tensor) -> Tensor:
        return (sides[:, :2] + sides[:, 2:]).clamp(min=0).prod(1)

    intersection, hull = area(torch.minimum(first, second)), area(torch.maximum(first, second)) + 1e-6
    union = area(first) + area(second) - intersection + 1e-6
    return intersection / union - (hull - union) / hull
