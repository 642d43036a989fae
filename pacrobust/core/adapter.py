"""A user's own model inside a `Network`."""

import contextlib
from typing import Any, Self

import torch
from torch import Tensor, nn

from pacrobust.core.copying import private_copy
from pacrobust.core.weight_norm import PlainWeightNorm
from pacrobust.errors import InputError


class Adapter(nn.Module):
    """Gives a model the shape and type that it takes, and returns float32 logits."""

    def __init__(self, model: nn.Module, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.shape, self.dtype = model, shape, dtype
        self.probabilities = False
        self.weight_norm = False

    def forward(self, images: Tensor) -> Tensor:
        with PlainWeightNorm() if self.weight_norm else contextlib.nullcontext():
            output = self.model(images.reshape(len(images), *self.shape).to(self.dtype))
        logits = getattr(output, "logits", output)
        if not isinstance(logits, Tensor):
            raise InputError(
                f"The model returns a {type(output).__name__}. Wrap it to return the logits alone."
            )
        if self.probabilities:
            logits = logits.clamp(min=torch.finfo(logits.dtype).tiny).log()
        return logits.float()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = type(self)(private_copy(self.model), self.shape, self.dtype)
        clone.probabilities, clone.weight_norm = self.probabilities, self.weight_norm
        clone.training = self.training
        return clone
