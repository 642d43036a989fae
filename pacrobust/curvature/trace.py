"""The Hessian's trace, by Hutchinson's estimator outside the top modes."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.projection import project
from pacrobust.curvature.subspace import Modes
from pacrobust.errors import PacrobustError


def hessian_trace(hessian: Hessian, modes: Modes, vectors: int, step: int) -> tuple[float, float]:
    """Return Tr H with weight decay, and its standard error.

    Three things lower the variance. The top modes, which would cause most of it, are taken out of
    each random vector and counted exactly. Weight decay is added exactly. And each batch gets
    vectors of its own, so one product's work on M batches gives M samples.

    Args:
        hessian: The operator.
        modes: Any orthonormal rows with their Rayleigh quotients; they need not have converged.
        vectors: How many random vectors to share out. Each batch gets at least two.
        step: Names the random stream.
    """
    each = vectors_per_batch(vectors, len(hessian.batches))
    outside = hessian.size - len(modes.eigenvalues)
    known = float(modes.eigenvalues.sum()) + hessian.weight_decay * outside
    if not outside:
        return known, 0.0
    samples = np.zeros((len(hessian.batches), each))
    for i, frozen in enumerate(hessian.batches):
        for piece in hessian.landscape.pieces([frozen]):
            generator = hessian.landscape.streams.on_device("probe", "trace", step, i)
            samples[i] += hessian.quadratic_forms(piece, _deflated(modes.vectors, each, generator))
    hessian.products += each
    if not np.isfinite(samples).all():
        raise PacrobustError("The Hessian's trace is not finite. The weights may have diverged.")
    return known + float(samples.mean(1).sum()), math.sqrt(samples.var(1, ddof=1).sum() / each)


def vectors_per_batch(vectors: int, batches: int) -> int:
    """Return the trace's cost in Hessian-vector products on the whole sample."""
    return max(2, math.ceil(vectors / batches))


def random_signs(like: Tensor, generator: torch.Generator) -> Tensor:
    """Return a vector of ±1. It is drawn on the generator's device, wherever `like` is."""
    bits = torch.empty_like(like, device=generator.device).bernoulli_(0.5, generator=generator)
    return bits.mul_(2).sub_(1).to(like.device)


def _deflated(rows: Tensor, count: int, generator: torch.Generator) -> Iterator[Tensor]:
    for _ in range(count):
        signs = random_signs(rows[0], generator)
        yield signs.sub_(project(rows, signs) @ rows)
