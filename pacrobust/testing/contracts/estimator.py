"""What an estimator must do, shown on matrices whose spectra are known."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from pacrobust.core.interfaces import Eigenpairs, Estimator
from pacrobust.testing import effects
from pacrobust.testing.case import Case, Checks
from pacrobust.testing.verdicts import FaultError

_DECAYING = tuple(10 * 0.6**rank for rank in range(40))
_REPEATED = (5.0, 5.0, 5.0, 3.0, *(0.9**rank for rank in range(26)))
_INDEFINITE = (5.0, 3.0, -9.0, 1.0, *(0.5 * (-0.8) ** rank for rank in range(26)))
_LOW_RANK = (4.0, 2.0, *[0.0] * 18)
_TOLERANCE = 0.01
_GENERATOR = "Pass generator=generator to every random call."


class _Matrix:
    """A random rotation of a diagonal matrix."""

    def __init__(
        self, case: Case[Estimator], spectrum: Sequence[float], dtype: torch.dtype = torch.float32
    ) -> None:
        self.size, self.dtype, self.device = len(spectrum), dtype, case.device
        normal = torch.randn(self.size, self.size, generator=case.streams.on_host("rotation"))
        self.eigenvectors = rotation = torch.linalg.qr(normal.double()).Q
        self._dense: Tensor = (rotation * torch.tensor(spectrum) @ rotation.T).to(
            self.device, dtype
        )

    def __call__(self, vectors: Tensor) -> Tensor:
        if vectors.dim() != 2 or vectors.shape[1] != self.size or vectors.dtype != self.dtype:
            raise FaultError(
                f"It gave the operator {vectors.dtype} of shape {tuple(vectors.shape)}. Give it "
                "rows of shape (count, operator.size) and of type operator.dtype."
            )
        return vectors @ self._dense


def _shapes(case: Case[Estimator]) -> None:
    _solve(case, _Matrix(case, _DECAYING), 1)
    _solve(case, _Matrix(case, _DECAYING[:4]), 4)
    _solve(case, _Matrix(case, _DECAYING, torch.float64), 3)


def _finds(
    spectrum: Sequence[float], top: int, case: Case[Estimator], start: Tensor | None = None
) -> None:
    """Accept the largest values or the largest magnitudes, since both are in use."""
    matrix = _Matrix(case, spectrum)
    pairs = _solve(case, matrix, top, start)
    values, floor = pairs.values.float().to(matrix.device), 1e-4 * max(spectrum)
    answers = [sorted(sorted(spectrum, key=key)[-top:]) for key in (float, abs)]
    found = values.sort().values.cpu()
    if not any(torch.allclose(found, torch.tensor(each), _TOLERANCE, floor) for each in answers):
        raise FaultError(
            f"It found {_format(found.tolist())} where the top eigenvalues are "
            f"{_format(answers[0])}. Iterate longer, keep each value's sign, and search again from "
            "a new vector after each one."
        )
    residuals = (matrix(pairs.vectors) - values[:, None] * pairs.vectors).norm(dim=1)
    if not (residuals <= _TOLERANCE * values.abs() + floor).all():
        raise FaultError(
            f"‖Hv − λv‖ reaches {residuals.max():.3g}, so a probe would mark that mode "
            "unconverged. Iterate longer, and return values and vectors in the same order."
        )


def _starts(case: Case[Estimator]) -> None:
    """A hint may be of no use: zero, or an eigenvector that is not among the answers."""
    lowest = _Matrix(case, _DECAYING).eigenvectors[:, -1].float().to(case.device)
    for start in (torch.zeros_like(lowest), lowest):
        _finds(_DECAYING, 3, case, given := start.clone())
        if not torch.equal(given, start):
            raise FaultError("solve_from changed its start. Work on a copy.")


def _determinism(case: Case[Estimator]) -> None:
    with effects.unchanged("solve", effects.generators(_GENERATOR)):
        first, second = (_solve(case, _Matrix(case, _DECAYING), 3) for _ in range(2))
    if not effects.same((first.values, first.vectors), (second.values, second.vectors)):
        raise FaultError(f"One generator gave two different answers. {_GENERATOR}")


def _solve(
    case: Case[Estimator], matrix: _Matrix, top: int, start: Tensor | None = None
) -> Eigenpairs:
    estimator, generator = case.fresh(), case.streams.on_device("start")
    if start is None:
        pairs = estimator.solve(matrix, top, generator=generator)
    else:
        pairs = estimator.solve_from(matrix, top, start, generator=generator)
    if not isinstance(pairs, Eigenpairs):
        raise FaultError(f"solve returned {type(pairs).__name__}. Return pacrobust.Eigenpairs.")
    shapes, due = (
        (tuple(pairs.values.shape), tuple(pairs.vectors.shape)),
        ((top,), (top, matrix.size)),
    )
    if shapes != due:
        raise FaultError(
            f"Its values and vectors have the shapes {shapes}. Return {due}, with vectors as rows."
        )
    if pairs.vectors.device.type != matrix.device.type:
        raise FaultError(f"Its vectors are on {pairs.vectors.device}. Use operator.device.")
    if not ((pairs.vectors @ pairs.vectors.T).cpu() - torch.eye(top)).abs().max() < _TOLERANCE:
        raise FaultError(
            "Its vectors are not orthonormal. Orthogonalise each against the earlier ones, and "
            "start anew where that leaves nothing."
        )
    return pairs


def _format(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.4g}" for value in reversed(values))


CHECKS: Checks[Estimator] = {
    "shapes": _shapes,
    "decaying spectrum": functools.partial(_finds, _DECAYING, 5),
    "repeated eigenvalues": functools.partial(_finds, _REPEATED, 4),
    "negative eigenvalues": functools.partial(_finds, _INDEFINITE, 2),
    "low rank": functools.partial(_finds, _LOW_RANK, 3),
    "a poor start": _starts,
    "determinism": _determinism,
}
