"""Heavy-ball SGD with a full Hessian H and noise covariance C, which need not commute.

The state u = (w − w*, h) moves by u ← Au + Gξ, with A = [[I − ηH, −ημI], [H, μI]] and
G = [−ηI; I].
"""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from pacrobust.errors import DivergedError, InputError
from pacrobust.theory import arguments
from pacrobust.theory.arguments import Floats
from pacrobust.theory.stationary import is_stable


@attrs.frozen(eq=False)
class State:
    """The distribution of (w − w*, h), for m weights followed by their m momentum buffers.

    Attributes:
        mean: 2m values.
        covariance: S, which is 2m×2m.
    """

    mean: Floats
    covariance: Floats

    @property
    def weight_covariance(self) -> Floats:
        """Σ, the posterior covariance: the top-left block of S."""
        size = len(self.covariance) // 2
        return self.covariance[:size, :size]


def stationary_state(hessian: ArrayLike, noise: ArrayLike, *, lr: float, momentum: float) -> State:
    """Solve the Lyapunov equation S = A S Aᵀ + G C Gᵀ.

    Raises:
        InputError: A mode is unstable, so no stationary state exists.
    """
    values, vectors = np.linalg.eigh(arguments.symmetric("hessian", hessian))
    covariance = arguments.semidefinite("noise", noise, size=len(values))
    lr, momentum = arguments.number("lr", lr), arguments.damping(momentum)
    stable = is_stable(values, lr=lr, momentum=momentum)
    if not stable.all():
        raise InputError(
            f"There is no stationary state: the eigenvalue {values[~stable][-1]:g} is unstable at "
            f"lr={lr:g} and momentum={momentum:g}. Each needs λ > 0 and lr·λ < 2(1 + momentum). "
            "Lower lr, or keep only the modes that is_stable accepts."
        )
    blocks = eigenbasis_blocks(values, vectors.T @ covariance @ vectors, lr=lr, momentum=momentum)
    weight, cross, buffer = (vectors @ block @ vectors.T for block in blocks)
    state = np.block([[weight, cross], [cross.T, buffer]])
    return State(np.zeros(len(state)), (state + state.T) / 2)


def stationary_covariance(
    hessian: ArrayLike, noise: ArrayLike, *, lr: float, momentum: float
) -> Floats:
    """Return Σ, the m×m covariance of the weights in `stationary_state`."""
    return stationary_state(hessian, noise, lr=lr, momentum=momentum).weight_covariance


def propagate_state(
    hessian: ArrayLike,
    noise: ArrayLike,
    *,
    rates: ArrayLike,
    momentum: float,
    start: State | None = None,
) -> State:
    """Apply mean ← A·mean and S ← A S Aᵀ + G C Gᵀ once for each learning rate.

    Args:
        hessian: H. Its modes need not be stable.
        noise: C. For a noise that changes, pass the result as the next call's `start`.
        rates: The learning rate of each step.
        momentum: μ.
        start: The state before the first step. The default is at rest at the minimum.

    Raises:
        DivergedError: An unstable mode grew past the range of float64.
    """
    matrix = arguments.symmetric("hessian", hessian)
    injected = arguments.semidefinite("noise", noise, size=len(matrix))
    momentum = arguments.damping(momentum)
    mean, covariance = _starting_point(start, 2 * len(matrix))
    eye = np.eye(len(matrix))
    with np.errstate(over="ignore", invalid="ignore"):
        for lr in arguments.schedule(rates):
            move = np.block([[eye - lr * matrix, -lr * momentum * eye], [matrix, momentum * eye]])
            gain = np.vstack([-lr * eye, eye])
            mean = move @ mean
            covariance = move @ covariance @ move.T + gain @ injected @ gain.T
    if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
        raise DivergedError(
            "The state overflowed: a mode is unstable at these learning rates. Lower them."
        )
    return State(mean, covariance)


def eigenbasis_blocks(
    curvature: Floats, noise: Floats, *, lr: float, momentum: float
) -> tuple[Floats, Floats, Floats]:
    """Return the stationary Cov(w, w), Cov(w, h) and Cov(h, h) for a diagonal, stable Hessian.

    There the Lyapunov equation splits into one small system for each pair of modes, solved here
    in closed form. A general solver loses digits near the edge of stability and fails at η = 0.
    """
    row, column = curvature[:, None], curvature[None, :]
    margin = (1 + momentum) * (row + column) - lr * row * column
    scale = noise / ((1 - momentum) ** 2 * margin + momentum * lr * (row - column) ** 2)
    return (
        lr * (1 - momentum**2) * scale,
        lr * (momentum * column - row) * scale,
        (1 - momentum) * (row + column) * scale,
    )


def _starting_point(start: State | None, size: int) -> tuple[Floats, Floats]:
    if start is None:
        return np.zeros(size), np.zeros((size, size))
    mean = arguments.real("start.mean", start.mean)
    if mean.shape != (size,):
        raise InputError(
            f"start.mean needs {size} values, the weights and then their momentum buffers, but "
            f"has shape {mean.shape}."
        )
    return mean, arguments.semidefinite("start.covariance", start.covariance, size=size)
