"""The top eigenpairs of a Hessian. An estimator proposes them, and this judges them."""

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pacrobust.config.describe import name_of
from pacrobust.core.interfaces import Estimator
from pacrobust.curvature.hessian import Hessian
from pacrobust.errors import InputError, PacrobustError

Floats = NDArray[np.float64]


@attrs.frozen(eq=False)
class Modes:
    """Eigenvectors as rows, largest eigenvalue first, with what was measured along each."""

    vectors: Tensor
    eigenvalues: Floats
    residuals: Floats
    spread: Floats


def check_top(top: int, parameters: int) -> None:
    """Refuse to look for more eigenvalues than there are."""
    if top > parameters:
        raise InputError(
            f"The model has {parameters} parameters, and so no {top} eigenvalues. Lower top."
        )


def find_modes(
    hessian: Hessian, estimator: Estimator, top: int, generator: torch.Generator
) -> Modes:
    """Solve for the top modes, then measure each one's eigenvalue and residual anew."""
    check_top(top, hessian.size)
    vectors = estimator.solve(hessian, top, generator=generator).vectors.detach()
    _check_orthonormal(estimator, vectors, (top, hessian.size))
    values, residuals, spread = _measure(hessian, vectors)
    if not np.isfinite(values).all():
        raise PacrobustError(
            "The Hessian's products are not finite. The weights may have diverged."
        )
    order = np.argsort(-values, kind="stable")
    return Modes(vectors[order.tolist()], values[order], residuals[order], spread[order])


def _measure(hessian: Hessian, vectors: Tensor) -> tuple[Floats, Floats, Floats]:
    """Return each vector's Rayleigh quotient, its residual, and its spread between halves."""
    middle = len(hessian.batches) // 2
    share = sum(len(frozen.batch) for frozen in hessian.batches[:middle]) / hessian.examples
    products = torch.zeros_like(vectors)
    hessian.add_products(products, vectors, hessian.batches[:middle])
    first = _dots(products, vectors)
    hessian.add_products(products, vectors, hessian.batches[middle:])
    hessian.products += len(vectors)
    whole = _dots(products, vectors)
    spread = abs(first / share - (whole - first) / (1 - share)) if middle else whole * np.nan
    for product, vector, value in zip(products, vectors, whole, strict=True):
        product.sub_(vector, alpha=float(value))
    values, errors = whole + hessian.weight_decay, np.sqrt(_dots(products, products))
    with np.errstate(divide="ignore", invalid="ignore"):
        return values, np.where(errors > 0, errors / abs(values), 0.0), spread


def _dots(left: Tensor, right: Tensor) -> Floats:
    # torch's sum adds pairwise, which keeps its accuracy over millions of terms; BLAS may not.
    return np.array([float((a * b).sum()) for a, b in zip(left, right, strict=True)])


def _check_orthonormal(estimator: Estimator, vectors: Tensor, shape: tuple[int, int]) -> None:
    identity = torch.eye(shape[0], device=vectors.device)
    if vectors.shape != shape or not (vectors @ vectors.T - identity).abs().max() < 1e-2:
        raise PacrobustError(
            f"The estimator '{name_of(estimator)}' did not return {shape[0]} orthonormal rows of "
            f"length {shape[1]}. If the weights have not diverged, that is a fault in it."
        )
