"""The stationary variance when each epoch visits every example once."""

import numpy as np
from numpy.typing import ArrayLike

from pacrobust.errors import InputError
from pacrobust.theory import arguments
from pacrobust.theory.arguments import Floats
from pacrobust.theory.stationary import is_stable, stationary_variance


def reshuffled_variance(
    curvature: ArrayLike,
    noise: ArrayLike,
    *,
    lr: float,
    momentum: float,
    examples: int,
    batch_size: int,
    drop_last: bool = False,
) -> Floats:
    """Return σ² averaged over an epoch of batches that are drawn without replacement.

    With v = Bγ the variance of one example's gradient, batch sizes b₁ … b_M, and a_τ the weight's
    autocorrelation under independent noise, this is the stationary σ² for a noise of v/(n − 1),
    times mean((n − bⱼ)/bⱼ) − (2/M) Σ (M − τ)a_τ.

    Args:
        curvature: λ.
        noise: γ for batches of `batch_size` drawn *with* replacement, as everywhere else.
        lr: η.
        momentum: μ.
        examples: n, the size of the training set.
        batch_size: B.
        drop_last: Whether an epoch leaves out its short last batch.
    """
    values, variances = arguments.modes(curvature, noise)
    lr, momentum = arguments.number("lr", lr), arguments.damping(momentum)
    examples = arguments.count("examples", examples, low=2)
    batch_size = arguments.count("batch_size", batch_size, low=1)
    sizes = batch_sizes(examples, batch_size, drop_last)
    stable = is_stable(values, lr=lr, momentum=momentum)
    # Written as two parts that are each at least 0, because on a flat mode the two sums in the
    # docstring agree to many digits.
    unevenness = np.mean(examples / sizes) - len(sizes)
    factor = unevenness + _decorrelation(np.where(stable, lr * values, 0), momentum, len(sizes))
    effective = factor * variances * batch_size / (examples - 1)
    return stationary_variance(values, effective, lr=lr, momentum=momentum)


def batch_sizes(examples: int, batch_size: int, drop_last: bool) -> Floats:
    """Return the size of each batch of an epoch."""
    full, rest = divmod(examples, batch_size)
    sizes = [batch_size] * full + ([rest] if rest and not drop_last else [])
    if not sizes:
        raise InputError(
            f"With drop_last, {examples} examples give no batch of {batch_size}. Lower batch_size."
        )
    return np.array(sizes, dtype=np.float64)


def _decorrelation(step: Floats, momentum: float, batches: int) -> Floats:
    """Return (2/M) Σ (M − τ)(1 − a_τ), where `step` is ηλ."""
    total = np.zeros_like(step)
    previous, current = np.zeros_like(step), step / (1 + momentum)
    for lag in range(1, batches):
        total = total + (batches - lag) * current
        previous, current = current, (1 + momentum - step) * current - momentum * previous + step
    return 2 * total / batches
