"""Weight normalisation with a true second derivative.

torch's fused kernel holds the norm constant when it is differentiated twice. The product that it
gives is not even symmetric, and `torch.autograd.gradgradcheck` fails on it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def may_normalize_weights(model: nn.Module) -> bool:
    """Say whether a model has the parameters that either of torch's `weight_norm`s makes."""
    return any(name.endswith(("_g", ".original0")) for name, _ in model.named_parameters())


class PlainWeightNorm(TorchFunctionMode):
    """Computes each weight normalisation in its block without the fused kernel.

    Attributes:
        used: Whether there was one.
    """

    used = False

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is torch._weight_norm:
            self.used, func = True, _weight_norm
        return func(*args, **(kwargs or {}))


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / torch.norm_except_dim(v, 2, dim))
