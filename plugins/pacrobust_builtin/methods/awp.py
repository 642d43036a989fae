"""Adversarial weight perturbation (Wu et al., 2020)."""

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Awp(pr.Wrapper):
    """Takes the base method's gradient at weights perturbed by size·‖W‖·G/‖G‖.

    W is each weight tensor of two or more dimensions, and G its gradient of the base loss.
    """

    size: float = pr.option(
        0.01,
        "Size of the weight perturbation relative to each tensor's norm, γ in the paper.",
        at_least=0,
    )
    start_epoch: int = pr.option(
        0, "The first epoch with AWP; earlier ones are its warm-up.", at_least=0
    )
    named_weight: bool = pr.option(
        False,
        "Perturb only tensors with `weight` in their name, as the authors' code does. That leaves "
        "out a ViT's position embedding and class token.",
        omit_if_default=True,
    )

    def backward(self, model: nn.Module, batch: pr.Batch, context: pr.Context) -> Tensor:
        if context.epoch < self.start_epoch:
            return self.base.backward(model, batch, context)
        weights = [
            p
            for name, p in model.named_parameters()
            if p.dim() >= 2 and p.requires_grad and ("weight" in name or not self.named_weight)
        ]
        with context.statistics(model, "batch"):
            loss = self.base.loss(model, batch).mean()
            gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        with torch.no_grad():
            # Subtracting the shift again would leave its rounding error in the weights.
            originals = [weight.clone() for weight in weights]
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.add_(gradient * (self.size * weight.norm() / (gradient.norm() + 1e-20)))
        try:
            return self.base.backward(model, batch, context)
        finally:
            with torch.no_grad():
                for weight, original in zip(weights, originals, strict=True):
                    weight.copy_(original)
