"""A user's own model inside a `Network`."""

import contextlib
from typing import Any, Self

import torch
from torch import Tensor, nn

from pacrobust.core.copying import private_copy
from pacrobust.core.weight_norm import PlainWeightNorm


class Adapter(nn.Module):
    """Gives a model the shape and type that it takes."""

    def __init__(self, model: nn.Module, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.shape, self.dtype = model, shape, dtype
        self.weight_norm = False

    def forward(self, images: Tensor) -> Any:
        with PlainWeightNorm() if self.weight_norm else contextlib.nullcontext():
            return self.model(images.reshape(len(images), *self.shape).to(self.dtype))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = type(self)(private_copy(self.model), self.shape, self.dtype)
        clone.weight_norm = self.weight_norm
        clone.training = self.training
        return clone
