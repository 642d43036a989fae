"""Telling a real change of the logits from rounding."""

import torch
from torch import Tensor

ROUNDING = 1e-4
"""How far rounding may move a logit, as a share of `scale`."""


def scale(logits: Tensor) -> Tensor:
    """Return the size of each row's two leading logits. A class masked by −10⁹ must not set it."""
    return logits.topk(min(2, logits.shape[1])).values.abs().amax(1)


def differ(first: Tensor, second: Tensor) -> bool:
    """Say whether two sets of logits differ by more than rounding. NaN equals NaN."""
    first, second = (each.nan_to_num(0.0, 0.0, 0.0) for each in (first, second))
    allowed = ROUNDING * torch.maximum(first.abs(), scale(first).max())
    return bool(((first - second).abs() > allowed).any())
