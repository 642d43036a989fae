"""Attacking a part of a batch, on a model that the engine has not found safe to split."""

import torch
from torch import Tensor, nn

TRIAL_PASSES = 3
_BEYOND_NOISE = 3.0
_ROUNDING = 1e-4


class Filled(nn.Module):
    """Fills a smaller batch up with the images that it is given."""

    def __init__(self, model: nn.Module, images: Tensor) -> None:
        super().__init__()
        self.model, self.images, self.training = model, images, model.training

    def forward(self, points: Tensor) -> Tensor:
        logits: Tensor = self.model(torch.cat([points, self.images[len(points) :]]))
        return logits[: len(points)]


@torch.no_grad()
def least_batch(model: nn.Module, images: Tensor) -> int:
    """Return how many images the model must be given at once. It takes `TRIAL_PASSES` an image.

    That is all if its answers depend on the batch, and else two, for a call of `squeeze()` in it.
    """
    if not (half := len(images) // 2):
        return 1
    first, again, beside_others = (
        model(batch)[:half].topk(2).values
        for batch in (images, images, torch.cat([images[:half], 1 - images[half:]]))
    )
    noise = _BEYOND_NOISE * (again - first).norm() + _ROUNDING * first.norm()
    return len(images) if (beside_others - first).norm() > noise else 2
