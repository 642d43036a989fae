"""Micro-batching with activation checkpoints, for a batch that runs out of memory."""

import math

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


class MicroBatched(nn.Module):
    """Holds the activations of at most `size` images, and recomputes them for a gradient.

    An attack still sees its whole batch, so its random numbers and its result stay the same.
    """

    def __init__(self, model: nn.Module, size: int) -> None:
        super().__init__()
        self.model, self.size = model, size
        self.training = model.training

    def forward(self, images: Tensor) -> Tensor:
        pieces = images.tensor_split(max(1, math.ceil(len(images) / self.size)))
        if len(pieces) > 1 and torch.is_grad_enabled() and images.requires_grad:
            return torch.cat([checkpoint(self.model, each, use_reentrant=False) for each in pieces])
        return torch.cat([self.model(each) for each in pieces])
