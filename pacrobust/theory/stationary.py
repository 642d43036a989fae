"""The stationary distribution of heavy-ball SGD along one mode of a quadratic loss.

The step is g = λw + ξ, h ← μh + g, w ← w − ηh, and the noise ξ has variance γ.
"""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from pacrobust.theory import arguments
from pacrobust.theory.arguments import Floats, Mask


@attrs.frozen(eq=False)
class Moments:
    """The second moments of each mode's weight w and momentum buffer h.

    Attributes:
        weight: Var w, which is σ².
        cross: Cov(w, h).
        buffer: Var h.
    """

    weight: Floats
    cross: Floats
    buffer: Floats


def is_stable(curvature: ArrayLike, *, lr: float, momentum: float) -> Mask:
    """Tell which modes keep a bounded variance: those with λ > 0 and ηλ < 2(1 + μ).

    A learning rate of 0 is not instability.
    """
    values = arguments.real("curvature", curvature)
    lr, momentum = arguments.number("lr", lr), arguments.damping(momentum)
    return (values > 0) & (lr * values < 2 * (1 + momentum))


def stationary_moments(
    curvature: ArrayLike, noise: ArrayLike, *, lr: float, momentum: float
) -> Moments:
    """Return each mode's stationary moments.

    With D = (1 − μ)(2(1 + μ) − ηλ): Var w = ηγ(1 + μ)/(λD), Cov(w, h) = −ηγ/D and
    Var h = 2γ/D. All three are `inf` for an unstable mode.
    """
    values, variances = arguments.modes(curvature, noise)
    lr, momentum = arguments.number("lr", lr), arguments.damping(momentum)
    stable = is_stable(values, lr=lr, momentum=momentum)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = variances / ((1 - momentum) * (2 * (1 + momentum) - lr * values))
        return Moments(
            weight=unbounded_unless(stable, lr * (1 + momentum) * scale / values),
            cross=unbounded_unless(stable, -lr * scale),
            buffer=unbounded_unless(stable, 2 * scale),
        )


def stationary_variance(
    curvature: ArrayLike, noise: ArrayLike, *, lr: float, momentum: float
) -> Floats:
    """Return σ² = ηγ(1 + μ)/(λ(1 − μ)(2(1 + μ) − ηλ)) for each mode, or `inf` if it is unstable.

    Args:
        curvature: λ, the Hessian's eigenvalues, weight decay included.
        noise: γ, the variance of one minibatch's gradient along each eigenvector.
        lr: η.
        momentum: μ, as in `torch.optim.SGD` without dampening or Nesterov.
    """
    return stationary_moments(curvature, noise, lr=lr, momentum=momentum).weight


def decay_rate(curvature: ArrayLike, *, lr: float, momentum: float) -> Floats:
    """Return ρ = −ln max|r|, over the roots of r² − (1 + μ − ηλ)r + μ.

    The mean decays like e^(−ρk) over k steps, and excess variance like e^(−2ρk). A mode that
    grows has ρ < 0.
    """
    values = arguments.real("curvature", curvature)
    lr, momentum = arguments.number("lr", lr), arguments.damping(momentum)
    middle = np.abs(1 + momentum - lr * values) / 2
    largest_real_root = middle + np.sqrt(np.maximum(middle**2 - momentum, 0))
    # Complex roots are conjugates whose product is μ.
    radius = np.maximum(largest_real_root, np.sqrt(momentum))
    with np.errstate(divide="ignore"):
        rate: Floats = -np.log(radius)
    return rate


def unbounded_unless(stable: Mask, values: Floats) -> Floats:
    """Put `inf` in the place of every unstable mode. A single mode comes back as a scalar."""
    return np.where(stable, values, np.inf)[()]
