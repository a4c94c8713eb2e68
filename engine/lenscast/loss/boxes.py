"""The detector's loss. Its targets are planes over the cells, in this order."""

import torch
from torch import Tensor
from torch.nn import functional

HEAT = 0  # 1 at an object's centre, falling off around it
COUNTS = 1  # how much the heat counts: 0 within a crowd
WEIGHT = 2  # of a cell among those that learn one object, which add up to 1
LABEL = 3
SIDES = slice(4, 8)  # from the cell's centre to the left, top, right and bottom, in cells
POINTS = 8  # from here on, for each landmark: x and y as shares of the box, and whether it is labelled


def box_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """A focal loss towards the heat; and near each centre, the class, the box's generalised IoU and its landmarks."""
    logits, heat = outputs[:, 0], targets[:, HEAT]
    misses = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
    loss = (misses * (logits.sigmoid() - heat).square() * targets[:, COUNTS]).sum()

    near = targets[:, WEIGHT] > 0
    said, true = outputs.permute(0, 2, 3, 1)[near], targets.permute(0, 2, 3, 1)[near]
    points = (true.shape[1] - POINTS) // 3
    _, classes, sides, marks = said.split([1, said.shape[1] - 5 - 2 * points, 4, 2 * points], 1)
    each = functional.cross_entropy(classes, true[:, LABEL].long(), reduction="none", label_smoothing=0.02)
    each = each + 2 * (1 - _generalised_iou(sides.clamp(max=8).exp() - 1, true[:, SIDES]))
    each = each + (sides - (true[:, SIDES] + 1).clamp(min=0.1).log()).abs().mean(1)
    if points:
        wanted = true[:, POINTS:].unflatten(1, (points, 3))
        each = each + 4 * ((marks.unflatten(1, (points, 2)) - wanted[..., :2]).abs().sum(2) * wanted[..., 2]).mean(1)
    return (loss + (each * true[:, WEIGHT]).sum()) / true[:, WEIGHT].sum().clamp(min=len(outputs))


def _generalised_iou(ours: Tensor, theirs: Tensor) -> Tensor:
    def area(sides: Tensor) -> Tensor:
        return (sides[:, :2] + sides[:, 2:]).clamp(min=0).prod(1)

    shared, hull = area(torch.minimum(ours, theirs)), area(torch.maximum(ours, theirs)) + 1e-6
    union = area(ours) + area(theirs) - shared + 1e-6
    return shared / union - (hull - union) / hull
