"""How far the loss is from linear within the threat's ball."""

import attrs
import torch
from torch import Tensor

from pacrobust import Batch, Measurement, Output, Snapshot, option


@attrs.frozen(kw_only=True)
class LocalLinearity(Measurement):
    """Two means over training images, of the cross-entropy ℓ as a function of the pixels.

    `error` is the largest |ℓ(x + δ) − ℓ(x) − δᵀ∇ℓ(x)| that projected ascent finds in the ball (γ
    of Qin et al., 2019, "Adversarial robustness through local linearization"). `alignment` is the
    cosine of ∇ℓ(x) and ∇ℓ(x + δ) for a uniform δ (Andriushchenko and Flammarion, 2020,
    "Understanding and improving fast adversarial training"), over the images where neither is 0.
    """

    outputs = (
        Output("error", "local linearity error"),
        Output("alignment", "gradient alignment"),
    )

    steps: int = option(10, "Steps of the ascent, each a quarter of the radius.", at_least=1)
    size: int = option(1000, "Training images. A smaller split is used whole.", at_least=1)

    def measure(self, snapshot: Snapshot) -> dict[str, Tensor]:
        found = [self._of(snapshot, batch) for batch in snapshot.batches("train", self.size)]
        errors, cosines = map(torch.cat, zip(*found, strict=True))
        return {"error": errors.mean(), "alignment": cosines.nanmean()}

    def _of(self, snapshot: Snapshot, batch: Batch) -> tuple[Tensor, Tensor]:
        threat, images = snapshot.threat, batch.images
        centre, tangent = _loss_and_gradient(snapshot, batch, images)
        points, errors = threat.sample(images, snapshot.generator), []
        for step in range(self.steps + 1):
            loss, gradient = _loss_and_gradient(snapshot, batch, points)
            if step == 0:
                cosines = (_unit(gradient) * _unit(tangent)).sum(1)
            error = loss - centre - ((points - images) * tangent).flatten(1).sum(1)
            errors.append(error.abs())
            ascent = threat.direction(error.sign().view(-1, 1, 1, 1) * (gradient - tangent), points)
            points = threat.project(points + threat.radius / 4 * ascent, images)
        return torch.stack(errors).amax(0), cosines


def _loss_and_gradient(snapshot: Snapshot, batch: Batch, points: Tensor) -> tuple[Tensor, Tensor]:
    points = points.detach().requires_grad_()
    loss = batch.cross_entropy(snapshot.network(points))
    return loss.detach(), torch.autograd.grad(loss.sum(), points)[0]


def _unit(gradient: Tensor) -> Tensor:
    """A confident model's gradient is so small that its squares underflow."""
    scaled = gradient.flatten(1) / gradient.flatten(1).abs().amax(1, keepdim=True)
    unit: Tensor = scaled / scaled.norm(dim=1, keepdim=True)
    return unit
