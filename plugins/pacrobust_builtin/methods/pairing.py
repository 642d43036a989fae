"""The distance between two sets of logits, which logit pairing penalises."""

from typing import Literal

import torch
from torch import Tensor

Distance = Literal["mean-square", "l2"]
DISTANCE_HELP = "Distance between logits: mean((z − z′)²), or the AT-PR authors' ‖z − z′‖₂."


def logit_distance(logits: Tensor, other_logits: Tensor, distance: Distance) -> Tensor:
    """Return the distance for each example."""
    squares = (logits - other_logits).square()
    if distance == "mean-square":
        return squares.mean(1)
    # The root has no derivative at 0, where two equal images would put NaN into the weights.
    total = squares.sum(1)
    return torch.where(total > 0, torch.where(total > 0, total, 1).sqrt(), 0)
