"""Gradients taken at the decision boundary, for a model that has none near the image.

A saturated softmax is flat almost everywhere, but not where two classes tie.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from pacrobust_builtin.attacks.ensemble.ledger import Ledger
from pacrobust_builtin.attacks.problem import Iterate, Problem, choose, per_example

_ROUNDS = 8
_BISECTIONS = 16


def from_boundary(ledger: Ledger, rows: Tensor) -> Iterator[Iterate]:
    """Yield points in the ball, and charge the ledger for the passes made outside it.

    Each round finds the boundary between the image and a misclassified point `far`, and tries a
    full step along the gradient there. A longer step that is misclassified is the next `far`.
    """
    problem, threat = ledger.problem, ledger.problem.threat
    images = problem.centres(rows)
    far = _of_another_class(problem, rows)
    for _ in range(_ROUNDS):
        if ledger.broken[rows].all() or not ledger.pay(rows, _BISECTIONS + 2):
            return
        far = _bisected(problem, rows, images, far)
        stepped = problem.step(images, rows, problem.evaluate(far, rows).gradient(), threat.radius)
        stretch = threat.size(far - images) / threat.size(stepped - images).clamp(min=1e-12)
        beyond = images.lerp(stepped, per_example(stretch, images)).clamp_(0, 1)
        far = choose(problem.evaluate(beyond, rows, differentiable=False).wrong, beyond, far)
        yield problem.evaluate(stepped, rows, differentiable=False)


def _of_another_class(problem: Problem, rows: Tensor) -> Tensor:
    """Return the batch's nearest image with another label; if there is none, the negative."""
    images = problem.centres(rows)
    distances = torch.cdist(images.flatten(1), problem.images.flatten(1))
    alike = problem.labels[rows, None] == problem.labels
    nearest = distances.masked_fill(alike, torch.inf).argmin(1)
    return choose(alike.all(1), 1 - images, problem.images[nearest])


def _bisected(problem: Problem, rows: Tensor, near: Tensor, far: Tensor) -> Tensor:
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        wrong = problem.evaluate(middle, rows, differentiable=False).wrong
        near, far = choose(wrong, near, middle), choose(wrong, middle, far)
    return far
