"""Backward pass differentiable approximation (Athalye et al., 2018)."""

import contextlib
from collections.abc import Iterator
from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.bpda.layers import Bridges, named_layers
from pacrobust_builtin.attacks.wrapping import Wrapping

_TRIAL_IMAGES = 4


@attrs.frozen(kw_only=True)
class Bpda(Wrapping):
    """Runs another attack with the true forward pass and a straight-through backward pass.

    It finds rounding, signs and integer casts, and submodules that cut the graph but keep the
    shape, as a JPEG codec does.
    """

    needs_layers: ClassVar[bool] = True

    through: tuple[str, ...] = pr.option(
        (),
        "Further submodules whose gradient is taken as the identity, as `named_modules()` names "
        "them. Each must keep its input's shape.",
    )

    @contextlib.contextmanager
    def view(self, model: nn.Module, images: Tensor) -> Iterator[nn.Module]:
        with self._bridges(model, images).laid(model):
            yield model

    def caveats(self, model: nn.Module, images: Tensor) -> tuple[str, ...]:
        if self._bridges(model, images).replaced:
            return ()
        return (
            "`bpda` found nothing to replace, so it ran as its base attack does. Name the "
            "submodules that hide the gradient in its option `through`.",
        )

    def _bridges(self, model: nn.Module, images: Tensor) -> Bridges:
        """Guess at a cut between two submodules only if no gradient arrives without the guess."""
        named = named_layers(model, self.through)
        for inline in (False, True):
            with (bridges := Bridges(named, inline)).laid(model):
                if _has_gradient(model, images[:_TRIAL_IMAGES]):
                    break
        return bridges


@torch.enable_grad()
def _has_gradient(model: nn.Module, images: Tensor) -> bool:
    inputs = images.detach().clone().requires_grad_()
    if not (logits := model(inputs)).requires_grad:
        return False
    (gradient,) = torch.autograd.grad(
        logits[:, -1].sum() - logits[:, 0].sum(), inputs, materialize_grads=True
    )
    return bool(gradient.any())
