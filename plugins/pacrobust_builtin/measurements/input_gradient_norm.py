"""The norm of the loss's gradient with respect to the input."""

import attrs
import torch
from torch import Tensor

from pacrobust import Batch, Measurement, Output, Snapshot, option

_DUAL = {"linf": 1, "l2": 2, "l1": torch.inf}


@attrs.frozen(kw_only=True)
class InputGradientNorm(Measurement):
    """The mean of ‖∇ₓℓ‖, not squared: each clean image's cross-entropy, by pixels in [0, 1].

    The threat's dual norm is L1 under L∞, L2 under L2, and L∞ under L1. To first order, and but
    for the pixel range, an attack raises the loss by the radius times it.
    """

    outputs = (
        Output("train_l2", "‖∇ₓℓ‖₂, train"),
        Output("test_l2", "‖∇ₓℓ‖₂, test"),
        Output("train_dual", "‖∇ₓℓ‖ in the dual norm, train"),
        Output("test_dual", "‖∇ₓℓ‖ in the dual norm, test"),
    )

    size: int = option(1000, "Images from each split. A smaller split is used whole.", at_least=1)
    test: bool = option(
        True,
        "Measure test images too. Without them their outputs are NaN, and `explain` counts the "
        "others as predictions.",
        omit_if_default=True,
    )

    def measure(self, snapshot: Snapshot) -> dict[str, Tensor]:
        means = dict.fromkeys(("test_l2", "test_dual"), torch.tensor(torch.nan))
        for split in ("train", "test") if self.test else ("train",):
            norms = [_norms(snapshot, batch) for batch in snapshot.batches(split, self.size)]
            means[f"{split}_l2"], means[f"{split}_dual"] = torch.cat(norms).mean(0)
        return means


def _norms(snapshot: Snapshot, batch: Batch) -> Tensor:
    """Return each example's L2 and dual norm."""
    images = batch.images.requires_grad_()
    (gradient,) = torch.autograd.grad(batch.cross_entropy(snapshot.network(images)).sum(), images)
    orders = 2, _DUAL[snapshot.threat.norm]
    return torch.stack([gradient.flatten(1).norm(p=order, dim=1) for order in orders], dim=1)
