"""A model as attacks and methods see it: from pixels in [0, 1] to float32 logits."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from pacrobust.core.adapter import Adapter
from pacrobust.core.data import Normalization, Spec
from pacrobust.core.device import memory_format
from pacrobust.core.interfaces import Model
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError


class Network(nn.Module):
    """Wraps a module with its normalisation, memory format and precision.

    Attributes:
        module: What the model built. Saved weights carry its key names.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        module: nn.Module,
        normalization: Normalization,
        device: torch.device,
        precision: str = "float32",
    ) -> None:
        super().__init__()
        self.module = module
        self.normalization = normalization
        self.device = device
        self.precision = precision
        self.layout = torch.contiguous_format
        for name, values in (("mean", normalization.mean), ("std", normalization.std)):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)
        self.to(device)

    def forward(self, images: Tensor) -> Tensor:
        inputs = ((images - self.mean) / self.std).contiguous(memory_format=self.layout)
        if self.precision == "float32":
            return self.module(inputs)  # type: ignore[no-any-return]
        with torch.autocast(self.device.type, torch.bfloat16):
            return self.module(inputs).float()  # type: ignore[no-any-return]

    @property
    def model(self) -> nn.Module:
        """The module as its author wrote it, without the adapter around a user's own."""
        return self.module.model if isinstance(self.module, Adapter) else self.module

    def use_fast_layout(self, spec: Spec) -> Self:
        """Check the module on a blank batch, and go channels-last if it can."""
        blank = torch.zeros(2, spec.channels, spec.height, spec.width, device=self.device)
        try:
            logits = self._trial(blank)
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InputError(
                f"The model cannot take images of shape {tuple(blank.shape[1:])}: {error}\n"
                "Choose a model, a normalisation and an image size that fit each other."
            ) from error
        if not isinstance(logits, Tensor) or logits.shape != (2, spec.classes):
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise InputError(
                f"The model must return logits of shape (N, {spec.classes}), one for each class; "
                f"for 2 images it returned {found}."
            )
        if any(isinstance(layer, nn.Conv2d) for layer in self.modules()):
            self._set_layout(memory_format(self.device))
            try:
                self._trial(blank)
            except RuntimeError:  # it calls .view on a feature map; the layout changes no result
                self._set_layout(torch.contiguous_format)
        return self

    def measuring_copy(self) -> Self:
        """Return a float32 copy in eval mode, which a measurement is free to change."""
        clone = copy.deepcopy(self)
        clone.precision = "float32"
        clone.zero_grad(set_to_none=True)
        return clone.eval()

    def _set_layout(self, layout: torch.memory_format) -> None:
        self.layout = layout
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=layout)

    def _trial(self, images: Tensor) -> object:
        with torch.no_grad(), Streams(0, self.device).as_global("trial"):
            return self.measuring_copy()(images)


def build_network(
    model: Model, spec: Spec, normalization: Normalization, streams: Streams, precision: str
) -> Network:
    """Build a model on the host, so that a seed gives the same weights on every device."""
    with streams.as_global("initialisation"):
        module = model.build(spec)
        normalization = model.normalization(spec) or normalization
    return Network(module, normalization, streams.device, precision).use_fast_layout(spec)
