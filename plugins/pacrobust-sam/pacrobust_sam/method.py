"""Sharpness-aware minimisation (Foret et al., 2021)."""

import contextlib
from collections.abc import Iterator, Sequence

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Sam(pr.Wrapper):
    """Takes the base method's gradient at w + size·g/‖g‖, where g is its loss's gradient at w."""

    size: float = pr.option(0.05, "The length of the shift, ρ in the paper.", at_least=0)

    def backward(self, model: nn.Module, batch: pr.Batch, context: pr.Context) -> Tensor:
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        losses = self.base.loss(model, batch)
        gradients = torch.autograd.grad(losses.mean(), weights, materialize_grads=True)
        length = torch.stack([gradient.norm() for gradient in gradients]).norm()
        scale = torch.where(length > 0, self.size / length, 0)
        with _shifted(weights, [scale * each for each in gradients]), context.statistics(model):
            context.log("sharpness", self.base.backward(model, batch, context) - losses)
        return losses.detach()


@contextlib.contextmanager
def _shifted(weights: Sequence[Tensor], shifts: Sequence[Tensor]) -> Iterator[None]:
    # Subtracting the shift again would leave its rounding error in the weights.
    originals = [weight.detach().clone() for weight in weights]
    try:
        for weight, shift in zip(weights, shifts, strict=True):
            weight.detach().add_(shift)
        yield
    finally:
        for weight, original in zip(weights, originals, strict=True):
            weight.detach().copy_(original)
