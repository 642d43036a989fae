"""One minibatch on its way from the source through the attack to the loss."""

from collections.abc import Mapping
from typing import Self

import attrs
import torch.nn.functional as F
from torch import Tensor


@attrs.frozen(kw_only=True, eq=False)
class Batch:
    """Examples on the device.

    Attributes:
        images: Floats in [0, 1], already augmented.
        labels: One class for each image.
        indices: Each example's position in its source, for per-example state.
        adversarial: What `Method.perturb` made of the images; until then, the images themselves.
        targets: A distribution over the classes under label smoothing or CutMix, else `None`.
        extras: Any further tensors that a method's `perturb` hands to its `loss`.
    """

    images: Tensor
    labels: Tensor
    indices: Tensor
    adversarial: Tensor = attrs.Factory(lambda self: self.images, takes_self=True)
    targets: Tensor | None = None
    extras: Mapping[str, Tensor] = attrs.Factory(dict)

    def __len__(self) -> int:
        return len(self.images)

    def with_adversarial(self, adversarial: Tensor) -> Self:
        """Return this batch with its perturbed images."""
        return attrs.evolve(self, adversarial=adversarial.detach())

    def with_extras(self, **extras: Tensor) -> Self:
        """Return this batch with further tensors for the loss."""
        return attrs.evolve(self, extras={**self.extras, **extras})

    def cross_entropy(self, logits: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """Return each example's cross-entropy, honouring soft targets. It is an `Objective`."""
        targets = self.labels if self.targets is None else self.targets
        return F.cross_entropy(logits, targets[rows], reduction="none")
