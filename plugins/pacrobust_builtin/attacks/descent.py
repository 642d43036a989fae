"""The way back from misclassified candidates to a correct answer, which measures their regions."""

import attrs
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from pacrobust_builtin.attacks.landscape import Landscape, Visit, each


@attrs.frozen(eq=False)
class Descent:
    """Steps down the objective. It stays in the pixel range, and may leave the ball.

    Attributes:
        landscape: What the candidates climbed.
        steps: The most steps.
        sizes: A step size for each candidate.
        until: A candidate stops once no more than this share of its batch is misclassified.
    """

    landscape: Landscape
    steps: int
    sizes: Tensor
    until: float

    def ends(self, starts: Tensor, wrong: Tensor) -> Tensor:
        """Return where each (candidate, example) stops."""
        layers = self.landscape.model.modules()
        if self.until or any(isinstance(layer, _BatchNorm) and layer.training for layer in layers):
            return torch.stack(list(map(self._as_a_batch, starts, self.sizes)))
        points = starts.clone()
        # All candidates share one queue, so that batches stay full as examples finish.
        queue = wrong.nonzero()
        for _ in range(self.steps):
            if not len(queue):
                break
            batches = queue.split(len(self.landscape.images))
            queue = torch.cat([self._step_pairs(points, pairs) for pairs in batches])
        return points

    def _as_a_batch(self, points: Tensor, size: Tensor) -> Tensor:
        """Keep the batch whole, since batch statistics make each answer depend on all of it."""
        for _ in range(self.steps):
            visit = self.landscape.visit(points, self.landscape.all_rows())
            if int(visit.wrong.sum()) <= self.until * len(points):
                break
            points = self._moved(visit, size)
        return points

    def _step_pairs(self, points: Tensor, pairs: Tensor) -> Tensor:
        """Step those (candidate, example) pairs that are still misclassified, and return them."""
        candidates, rows = pairs.unbind(1)
        visit = self.landscape.visit(points[candidates, rows], rows)
        if visit.wrong.any():
            points[candidates, rows] = self._moved(visit, self.sizes[candidates])
        return pairs[visit.wrong]

    def _moved(self, visit: Visit, sizes: Tensor) -> Tensor:
        step = each(sizes * visit.wrong, visit.points)
        return (visit.points - step * self.landscape.threat.direction(visit.gradient())).clamp(0, 1)
