"""Expectation over transformation (Athalye et al., 2018)."""

import contextlib
from typing import Any, ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.wrapping import Wrapping


@attrs.frozen(kw_only=True)
class Eot(Wrapping):
    """Runs another attack on a random model's mean logits over several draws."""

    averages_draws: ClassVar[bool] = True

    draws: int = pr.option(
        16, "Calls of the model for each forward pass, and for each gradient.", at_least=1
    )

    def view(
        self, model: nn.Module, images: Tensor
    ) -> contextlib.AbstractContextManager[nn.Module]:
        return contextlib.nullcontext(_Averaged(model, self.draws))


class _Averaged(nn.Module):
    def __init__(self, model: nn.Module, draws: int) -> None:
        super().__init__()
        self.model, self.draws = model, draws
        self.training = model.training

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = _Mean.apply(images, self.model, self.draws)  # type: ignore[no-untyped-call]
        return logits


class _Mean(torch.autograd.Function):
    """The gradient takes draws of its own, one at a time, so it needs the memory of one."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, model: nn.Module, draws: int) -> Tensor:
        ctx.save_for_backward(images)
        ctx.model, ctx.draws = model, draws
        return torch.stack([model(images) for _ in range(draws)]).mean(0)

    @staticmethod
    @torch.enable_grad()
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor, None, None]:
        images = ctx.saved_tensors[0].detach().requires_grad_()
        total = torch.zeros_like(images)
        for _ in range(ctx.draws):
            if (logits := ctx.model(images)).requires_grad:
                total += torch.autograd.grad(logits, images, slopes, materialize_grads=True)[0]
        return total / ctx.draws, None, None
