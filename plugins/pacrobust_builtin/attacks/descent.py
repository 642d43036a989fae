"""Gradient descent from adversarial examples back to the decision boundary."""

import attrs
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from pacrobust_builtin.attacks.problem import Iterate, Problem, per_example


@attrs.frozen(eq=False)
class Descent:
    """Steps down the objective. It stays in the pixel range, and may leave the ball.

    Attributes:
        problem: What the candidates maximised.
        steps: The maximum number of steps.
        sizes: A step size for each candidate.
        until: A candidate stops once no more than this share of its batch is misclassified.
    """

    problem: Problem
    steps: int
    sizes: Tensor
    until: float

    def ends(self, starts: Tensor, wrong: Tensor) -> Tensor:
        """Return where each (candidate, example) stops."""
        layers = self.problem.model.modules()
        if self.until or any(isinstance(layer, _BatchNorm) and layer.training for layer in layers):
            return torch.stack(list(map(self._as_a_batch, starts, self.sizes)))
        points = starts.clone()
        # All candidates share one queue, so that batches stay full as examples finish.
        queue = wrong.nonzero()
        for _ in range(self.steps):
            if not len(queue):
                break
            batches = queue.split(len(self.problem.images))
            queue = torch.cat([self._step_pairs(points, pairs) for pairs in batches])
        return points

    def _as_a_batch(self, points: Tensor, size: Tensor) -> Tensor:
        """Keep the batch whole, since batch statistics make each answer depend on all of it."""
        for _ in range(self.steps):
            iterate = self.problem.evaluate(points, self.problem.all_rows())
            if int(iterate.wrong.sum()) <= self.until * len(points):
                break
            points = self._moved(iterate, size)
        return points

    def _step_pairs(self, points: Tensor, pairs: Tensor) -> Tensor:
        """Step those (candidate, example) pairs that are still misclassified, and return them."""
        candidates, rows = pairs.unbind(1)
        iterate = self.problem.evaluate(points[candidates, rows], rows)
        if iterate.wrong.any():
            points[candidates, rows] = self._moved(iterate, self.sizes[candidates])
        return pairs[iterate.wrong]

    def _moved(self, iterate: Iterate, sizes: Tensor) -> Tensor:
        step = per_example(sizes * iterate.wrong, iterate.points)
        return (iterate.points - step * self.problem.threat.direction(iterate.gradient())).clamp(
            0, 1
        )
