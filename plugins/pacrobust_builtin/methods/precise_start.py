"""A model whose first passes are float32, for an attack that starts close to the image."""

from typing import Any

import torch
from torch import Tensor, nn

import pacrobust as pr


class PreciseStart(nn.Module):
    """Runs its first passes in float32, and the rest at the model's own precision.

    A start of 0.001 is as small as the rounding of bfloat16 and TF32, which would make the first
    step noise.
    """

    def __init__(self, model: nn.Module, context: pr.Context, passes: int) -> None:
        super().__init__()
        self.model, self.training = model, model.training
        self._context, self._passes = context, passes

    def forward(self, images: Tensor) -> Tensor:
        self._passes -= 1
        if self._passes < 0:
            return self.model(images)  # type: ignore[no-any-return]
        with self._context.float32(self.model):
            logits: Tensor = self.model(images)
        if not (images.requires_grad and logits.requires_grad):
            return logits
        return _Float32Backward.apply(images, [logits], self._context, self.model)  # type: ignore[no-any-return]


class _Float32Backward(torch.autograd.Function):
    """Whether a backward pass uses TF32 is decided when it runs, long after the forward pass."""

    @staticmethod
    def forward(
        ctx: Any, images: Tensor, logits: list[Tensor], context: pr.Context, model: nn.Module
    ) -> Tensor:
        # In a list, the logits are no input of this function, so autograd leaves their graph to it.
        ctx.parts = images, logits[0], context, model
        return logits[0].detach().clone()

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        images, logits, context, model = ctx.parts
        again = torch.is_grad_enabled()
        with context.float32(model):
            (gradient,) = torch.autograd.grad(
                logits, images, slope, retain_graph=True, create_graph=again, allow_unused=True
            )
        return gradient, None, None, None
