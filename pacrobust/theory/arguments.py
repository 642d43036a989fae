"""Turn the formulas' arguments into float64, and refuse those that would give a wrong number."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pacrobust.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

# A matrix that was accumulated in float32 is symmetric and semidefinite to about this share.
_ROUNDING = 1e-5


def real(name: str, value: ArrayLike, *, low: float = -math.inf, allow_inf: bool = False) -> Floats:
    """Return real numbers of any shape, none below `low`."""
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "iuf":
            raise TypeError(f"got {array.dtype.name} values")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be real numbers, as in a NumPy array: {error}.") from error
    if np.isnan(array).any():
        raise InputError(f"{name} holds NaN. Check whether the run or the measurement diverged.")
    if not allow_inf and np.isinf(array).any():
        raise InputError(f"{name} is infinite. Check for a diverged run or an unstable mode.")
    if (array < low).any():
        rule = "cannot be negative" if low == 0 else f"must be at least {low:g}"
        raise InputError(f"{name} {rule}, but holds {array.min():g}.")
    return array.astype(np.float64)


def number(name: str, value: float, *, low: float = 0.0, high: float = math.inf) -> float:
    """Return one finite number in [low, high]."""
    array = real(name, value, low=low)
    if array.ndim:
        raise InputError(f"{name} must be one number, but has shape {array.shape}.")
    if array > high:
        raise InputError(f"{name} must be at most {high:g}, but is {array:g}.")
    return float(array)


def positive(name: str, value: float) -> float:
    """Return one finite number above zero."""
    result = number(name, value)
    if result == 0:
        raise InputError(f"{name} must be above 0.")
    return result


def probability(name: str, value: float) -> float:
    """Return one number strictly between 0 and 1."""
    result = number(name, value, low=-math.inf)
    if not 0 < result < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1 (5% is 0.05), not {result:g}.")
    return result


def counts(name: str, value: ArrayLike, *, low: int = 0) -> Floats:
    """Return whole numbers of any shape."""
    array = real(name, value, low=low)
    if (array % 1).any():
        raise InputError(f"{name} is a count, so it must be a whole number, not a fraction.")
    return array


def count(name: str, value: int, *, low: int = 0) -> int:
    """Return one whole number."""
    return int(counts(name, number(name, value, low=low, high=2**53), low=low))


def damping(momentum: float) -> float:
    """Return a momentum under which SGD can settle."""
    result = number("momentum", momentum)
    if result >= 1:
        raise InputError(f"momentum must be below 1, or SGD never settles. It is {result:g}.")
    return result


def schedule(rates: ArrayLike) -> Floats:
    """Return one learning rate for each step."""
    array = real("rates", rates, low=0)
    if array.ndim != 1:
        raise InputError(
            f"rates must list one learning rate for each step, but has shape {array.shape}."
        )
    return array


def per_mode(name: str, value: ArrayLike, *, low: float = -math.inf) -> Floats:
    """Return a vector. One number is one mode."""
    array = np.atleast_1d(real(name, value, low=low))
    if array.ndim != 1:
        raise InputError(f"{name} must list one value for each mode, but has shape {array.shape}.")
    return array


def paired(**arrays: Floats) -> tuple[Floats, Floats]:
    """Broadcast two named arrays against each other."""
    try:
        first, second = np.broadcast_arrays(*arrays.values())
    except ValueError as error:
        shapes = " and ".join(f"{name} has shape {a.shape}" for name, a in arrays.items())
        raise InputError(f"{shapes}. Give as many of one as of the other.") from error
    return first, second


def modes(curvature: ArrayLike, noise: ArrayLike) -> tuple[Floats, Floats]:
    """Return λ and γ in one shape."""
    values, variances = real("curvature", curvature), real("noise", noise, low=0)
    if values.ndim == 1 and variances.shape == (len(values), len(values)) and len(values) > 1:
        raise InputError("noise is a matrix, but one value a mode is needed. Pass its diagonal.")
    return paired(curvature=values, noise=variances)


def symmetric(name: str, value: ArrayLike, *, size: int | None = None) -> Floats:
    """Return a symmetric matrix, with `size` rows if that is given."""
    matrix = np.atleast_2d(real(name, value))
    rows = len(matrix) if size is None else size
    if matrix.shape != (rows, rows) or rows == 0:
        wanted = "square" if size is None else f"{size}×{size}"
        raise InputError(f"{name} must be a {wanted} matrix, but has shape {matrix.shape}.")
    if np.abs(matrix - matrix.T).max() > _ROUNDING * np.abs(matrix).max():
        raise InputError(f"{name} must be symmetric. If rounding is the cause, pass (M + M.T) / 2.")
    return (matrix + matrix.T) / 2


def semidefinite(name: str, value: ArrayLike, *, size: int) -> Floats:
    """Return a covariance matrix."""
    matrix = symmetric(name, value, size=size)
    spectrum = np.linalg.eigvalsh(matrix)
    if spectrum[0] < -_ROUNDING * spectrum[-1] or matrix.diagonal().min() < 0:
        raise InputError(
            f"{name} is not a covariance: it has a negative variance, {spectrum[0]:g}, along one "
            "direction."
        )
    return matrix
