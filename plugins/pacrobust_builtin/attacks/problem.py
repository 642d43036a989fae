"""The maximisation that an attack solves, and the worst case found so far."""

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.objectives import desaturate


@attrs.frozen(eq=False)
class Iterate:
    """One forward pass: points for some rows of the batch, their objective, and the verdicts."""

    rows: Tensor
    points: Tensor
    values: Tensor
    wrong: Tensor
    _inputs: Tensor
    _logits: Tensor
    _tracked: Tensor

    @property
    def logits(self) -> Tensor:
        """The model's outputs, detached."""
        return self._logits.detach()

    @torch.enable_grad()
    def gradient(self) -> Tensor:
        """Return the objective's gradient in the points. No parameter's gradient is computed."""
        if not self._tracked.requires_grad:  # the model hides its gradient; the engine warns of it
            return torch.zeros_like(self.points)
        (slope,) = torch.autograd.grad(self._tracked.sum(), self._logits)
        slope = desaturate(slope, self.logits)
        (gradient,) = torch.autograd.grad(self._logits, self._inputs, slope, materialize_grads=True)
        # Contiguous as the points are, since mixing layouts slows every later pass.
        return gradient.detach().contiguous()


@attrs.frozen(eq=False)
class Problem:
    """What an attack maximises: an objective of the model's logits, in a ball around each image."""

    model: nn.Module
    images: Tensor
    labels: Tensor
    threat: pr.Threat
    objective: pr.Objective

    def all_rows(self) -> Tensor:
        """Return the index of every row."""
        return torch.arange(len(self.images), device=self.images.device)

    def evaluate(self, points: Tensor, rows: Tensor, *, differentiable: bool = True) -> Iterate:
        """Run the model on one point for each of these rows."""
        inputs = points.detach().requires_grad_(differentiable)
        with torch.set_grad_enabled(differentiable):
            logits = self.model(inputs)
            values = self.objective(logits, rows)
        wrong = logits.argmax(1) != self.labels[rows]
        return Iterate(rows, points, values.detach(), wrong, inputs, logits, values)

    def step(self, points: Tensor, rows: Tensor, gradient: Tensor, size: float | Tensor) -> Tensor:
        """Move each point along its gradient, and back into its ball."""
        moved = self.threat.direction(gradient, points).mul_(size).add_(points)
        return self.threat.project(moved, self.centres(rows))

    def centres(self, rows: Tensor) -> Tensor:
        """Return the clean images of these rows, which are distinct and in order."""
        return self.images if len(rows) == len(self.images) else self.images.index_select(0, rows)


class WorstCase:
    """Each example's misclassified point of highest objective, else its point of highest objective.

    Attributes:
        points: The worst points so far; at first, the images.
        values: Their objective.
        broken: Whether they are misclassified.
    """

    def __init__(self, images: Tensor) -> None:
        self.points = images.detach().clone()
        self.values = images.new_full((len(images),), -torch.inf)
        self.broken = torch.zeros_like(self.values, dtype=torch.bool)

    def offer(self, rows: Tensor, points: Tensor, values: Tensor, wrong: Tensor) -> None:
        """Keep those of the points that are worse than their row's worst so far.

        The rows are distinct and in order.
        """
        held, broken = self.values[rows], self.broken[rows]
        worse = torch.where(wrong == broken, values > held, wrong)
        if len(rows) == len(self.points):
            self.points = choose(worse, points, self.points)
        else:
            self.points[rows] = choose(worse, points, self.points[rows])
        self.values[rows] = torch.where(worse, values.to(held.dtype), held)
        self.broken[rows] = broken | wrong

    def offer_wrong(self, iterate: Iterate) -> None:
        """Keep an iterate's misclassified points, of rows not yet broken. It syncs the device."""
        if len(found := iterate.wrong.nonzero()[:, 0]):
            self.offer(
                iterate.rows[found],
                iterate.points[found],
                iterate.values[found],
                iterate.wrong[found],
            )

    def unbroken(self) -> Tensor:
        """Return the rows with no misclassified point yet. It syncs the device."""
        return (~self.broken).nonzero()[:, 0]


def per_example(values: Tensor, images: Tensor) -> Tensor:
    """Shape one value for each example so that it broadcasts over the pixels."""
    return values.view(-1, *[1] * (images.dim() - 1))


def choose(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """Take whole images from `chosen` where the condition holds, and from `other` elsewhere."""
    return torch.where(per_example(condition, chosen), chosen, other)
