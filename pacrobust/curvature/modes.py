"""The top eigenpairs of a Hessian. An estimator proposes them, and this judges them."""

import logging

import torch
from torch import Tensor

from pacrobust.config.describe import name_of
from pacrobust.core.interfaces import Estimator, Operator
from pacrobust.curvature.differences import Differences
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.projection import project
from pacrobust.curvature.subspace import Modes, Subspace
from pacrobust.errors import InputError, PacrobustError

log = logging.getLogger("pacrobust")

_WORKING_VECTORS = 4  # of the `top` that a solver's 2·top + 10 leave over
_MOST_CORRECTIONS = 6
_CORRECTABLE = 20  # times the tolerance


def check_top(top: int, parameters: int) -> None:
    """Refuse to look for more eigenvalues than there are."""
    if top > parameters:
        raise InputError(
            f"The model has {parameters} parameters, and so no {top} eigenvalues. Lower top."
        )


def find_modes(
    hessian: Hessian,
    estimator: Estimator,
    top: int,
    generator: torch.Generator,
    tolerance: float = 0.01,
) -> Modes:
    """Solve for the top modes, then measure each one's eigenvalue and residual anew.

    The search may use approximate products. What it finds then stands only if every residual,
    measured with exact products on the whole sample, is within the tolerance.
    """
    check_top(top, hessian.size)
    if estimator.accepts_approximation(hessian):
        if modes := _from_differences(hessian, estimator, top, generator, tolerance):
            return modes
        log.debug("Differences of gradients do not serve this probe; it takes exact products.")
    subspace = Subspace(hessian, _propose(hessian, estimator, top, generator))
    subspace.multiply()
    return subspace.finish()


def _from_differences(
    hessian: Hessian, estimator: Estimator, top: int, generator: torch.Generator, tolerance: float
) -> Modes | None:
    differences = Differences.of(hessian, max(0, top - _WORKING_VECTORS))
    if differences is None:
        return None
    vectors = _propose(differences, estimator, top, generator)
    del differences
    vectors = vectors.clone()  # they may be a view that keeps the solver's whole basis alive
    subspace = Subspace(hessian, vectors, min((top + 1) // 2, hessian.size - top))
    del vectors
    subspace.multiply()
    subspace.rotate()
    for _ in range(_MOST_CORRECTIONS if top < hessian.size else 0):
        if not tolerance < subspace.measure()[1].max() < _CORRECTABLE * tolerance:
            break
        subspace.correct(tolerance)
    modes = subspace.finish()
    return modes if modes.residuals.max() <= tolerance else None


def _propose(
    operator: Operator, estimator: Estimator, top: int, generator: torch.Generator
) -> Tensor:
    vectors = estimator.solve(operator, top, generator=generator).vectors.detach()
    _check_orthonormal(estimator, vectors, (top, operator.size))
    return vectors


def _check_orthonormal(estimator: Estimator, vectors: Tensor, shape: tuple[int, int]) -> None:
    identity = torch.eye(shape[0], device=vectors.device)
    errors = (project(vectors, row) - unit for row, unit in zip(vectors, identity, strict=True))
    if vectors.shape != shape or not all(error.abs().max() < 1e-2 for error in errors):
        raise PacrobustError(
            f"The estimator '{name_of(estimator)}' did not return {shape[0]} orthonormal rows of "
            f"length {shape[1]}. If the weights have not diverged, that is a fault in it."
        )
