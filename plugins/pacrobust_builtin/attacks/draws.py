"""A random model's mean logits over several draws."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class MeanOverDraws(nn.Module):
    """Repeats its draws in each forward pass, so that luck does not make a point look worse.

    Each gradient takes new draws, one at a time, so it needs the memory of one.
    """

    def __init__(self, model: nn.Module, draws: int, device: torch.device) -> None:
        super().__init__()
        self.model, self.draws = model, draws
        self.training = model.training
        self._rewind = _bookmark(device)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = _Mean.apply(images, self)
        return logits

    def logits(self, images: Tensor) -> Tensor:
        """Return the mean over the fixed draws, and leave the global generators as they were."""
        resume = _bookmark(images.device)
        self._rewind()
        try:
            return torch.stack([self.model(images) for _ in range(self.draws)]).mean(0)
        finally:
            resume()

    @torch.enable_grad()
    def gradient(self, images: Tensor, slope: Tensor) -> Tensor:
        """Return the mean vector-Jacobian product over new draws."""
        inputs, total = images.detach().requires_grad_(), torch.zeros_like(images)
        for _ in range(self.draws):
            if (logits := self.model(inputs)).requires_grad:
                total += torch.autograd.grad(logits, inputs, slope, materialize_grads=True)[0]
        return total / self.draws


class _Mean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, mean: MeanOverDraws) -> Tensor:
        ctx.save_for_backward(images)
        ctx.mean = mean
        return mean.logits(images)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor, None]:
        return ctx.mean.gradient(*ctx.saved_tensors, *slopes), None


def _bookmark(device: torch.device) -> Callable[[], None]:
    """Return a function that puts the global generators of torch, NumPy and Python back here."""
    host, python, numpy = torch.get_rng_state(), random.getstate(), np.random.get_state()  # noqa: NPY002
    backend = None if device.type == "cpu" else getattr(torch, device.type)
    state = backend.get_rng_state(device) if backend else None

    def restore() -> None:
        torch.set_rng_state(host)
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        if backend:
            backend.set_rng_state(state, device)

    return restore
