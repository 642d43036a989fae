"""Gradients taken at the decision boundary, for a model that has none near the image.

A saturated softmax is flat almost everywhere, but not where two classes tie.
"""

from collections.abc import Iterator

from torch import Tensor

from pacrobust_builtin.attacks.problem import Iterate, Problem, choose, per_example

_ROUNDS = 6
_BISECTIONS = 16


def from_boundary(problem: Problem, rows: Tensor, far: Tensor) -> Iterator[Iterate | int]:
    """Yield points in the ball, and the number of passes made outside it.

    Each round finds the boundary between the image and a misclassified point `far`, and tries a
    full step along the gradient there. A longer step that is misclassified gives the next `far`.
    """
    threat, images = problem.threat, problem.centres(rows)
    for _ in range(_ROUNDS):
        near = images
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            wrong = problem.evaluate(middle, rows, differentiable=False).wrong
            near, far = choose(wrong, near, middle), choose(wrong, middle, far)
            yield len(rows)
        gradient = problem.evaluate(far, rows).gradient()
        yield len(rows)
        stepped = problem.step(images, rows, gradient, threat.radius)
        yield problem.evaluate(stepped, rows, differentiable=False)
        stretch = threat.size(far - images) / threat.size(stepped - images).clamp(min=1e-12)
        beyond = images.lerp(stepped, per_example(stretch, images)).clamp_(0, 1)
        far = choose(problem.evaluate(beyond, rows, differentiable=False).wrong, beyond, far)
        yield len(rows)
