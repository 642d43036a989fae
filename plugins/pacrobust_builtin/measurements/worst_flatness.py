"""Worst-case flatness of the robust loss (Stutz et al., 2021)."""

import attrs
import torch
from torch import Tensor

from pacrobust import Batch, Measurement, Output, Snapshot, option
from pacrobust_builtin.measurements.weight_ball import perturbable

_WEIGHT_STEP = 3.0
_IMAGE_STEP = 0.25


@attrs.frozen(kw_only=True)
class WorstFlatness(Measurement):
    """max L(w + ν) − L(w), where L is the robust cross-entropy of a batch. Lower is flatter.

    Each layer's ν has ‖ν‖₂ ≤ ξ‖w‖₂. It is found together with the images' perturbations by
    projected ascent, for each batch of 128 training images; L(w) is the same ascent on the images
    alone. Normalisation layers stay as they are. Stutz et al., 2021, "Relating adversarially
    robust generalization to flat minima", who take test images and a random first ν.
    """

    outputs = (Output("rise", "worst-case flatness"),)

    radius: float = option(0.003, "Perturbation relative to each tensor's norm, ξ.", at_least=0)
    steps: int = option(20, "Steps of the joint ascent.", at_least=1)
    size: int = option(256, "Training images. A smaller split is used whole.", at_least=1)

    def measure(self, snapshot: Snapshot) -> dict[str, Tensor]:
        weights = [each.requires_grad_() for each in perturbable(snapshot.model)]
        rises = []
        for batch in snapshot.batches("train", self.size):
            start = batch.with_adversarial(snapshot.threat.sample(batch.images, snapshot.generator))
            rises.append(self._ascend(snapshot, start, weights) - self._ascend(snapshot, start, []))
        return {"rise": torch.cat(rises).mean()}

    def _ascend(self, snapshot: Snapshot, batch: Batch, weights: list[Tensor]) -> Tensor:
        """Return each image's loss at the step with the highest sum, and restore the weights."""
        threat, points, visited = snapshot.threat, batch.adversarial, []
        centres = [weight.detach().clone() for weight in weights]
        for _ in range(self.steps):
            points = points.detach().requires_grad_()
            losses = batch.cross_entropy(snapshot.network(points))
            visited.append(losses.detach())
            *gradients, slope = torch.autograd.grad(
                losses.sum(), [*weights, points], materialize_grads=True
            )
            with torch.no_grad():
                step = _IMAGE_STEP * threat.radius * threat.direction(slope, points)
                points = threat.project(points + step, batch.images)
                for weight, centre, gradient in zip(weights, centres, gradients, strict=True):
                    reach = self.radius * centre.norm()
                    shift = weight - centre + _WEIGHT_STEP * reach * _unit(gradient)
                    weight.copy_(centre + _unit(shift) * shift.norm().minimum(reach))
        with torch.no_grad():
            found = torch.stack([*visited, batch.cross_entropy(snapshot.network(points))])
            for weight, centre in zip(weights, centres, strict=True):
                weight.copy_(centre)
        return found[found.sum(1).argmax()]


def _unit(tensor: Tensor) -> Tensor:
    scaled: Tensor = tensor / tensor.norm().clamp(min=torch.finfo(tensor.dtype).tiny ** 0.5)
    return scaled
