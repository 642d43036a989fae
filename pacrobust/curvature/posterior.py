"""Weights drawn from a Gaussian posterior, and the measured rise in loss."""

import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from pacrobust.core.batch import Batch
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import FrozenBatch, Landscape
from pacrobust.curvature.projection import project
from pacrobust.curvature.subspace import Floats


@attrs.frozen(eq=False)
class Posterior:
    """A Gaussian around the probed weights, with one variance for each row and one for the rest."""

    vectors: Tensor
    variances: Floats
    bulk_variance: float

    def shift(self, generator: torch.Generator) -> Tensor:
        """Draw w − w*."""
        rows, bulk = self.vectors, math.sqrt(self.bulk_variance)
        normal = torch.empty_like(rows[0], device=generator.device).normal_(generator=generator)
        normal = normal.to(rows.device)
        along = project(rows, normal) * rows.new_tensor(np.sqrt(self.variances) - bulk)
        return normal.mul_(bulk).add_(along @ rows)


def mean_loss(
    landscape: Landscape, batches: Sequence[FrozenBatch], ceiling: float | None = None
) -> float:
    """Return the mean loss, clipped to [0, ceiling] if there is one. A NaN is the worst loss."""
    with landscape.measuring():
        losses = torch.cat([landscape.losses(each).detach() for each in landscape.pieces(batches)])
    losses = losses.nan_to_num(torch.inf, torch.inf, -torch.inf)
    return float((losses if ceiling is None else losses.clamp(0, ceiling)).mean())


def loss_rise(
    hessian: Hessian,
    posterior: Posterior,
    pairs: int,
    *key: str | int,
    unperturbed: Sequence[Batch] | None = None,
    ceiling: float | None = None,
) -> tuple[float, float]:
    """Return the mean rise of the loss from the probed weights to drawn ones, and its error.

    Each draw is scored on one batch of the sample, together with its opposite (an antithetic pair).
    The slope of the loss, which adds nothing to the mean and much to the variance, then cancels.

    Args:
        hessian: Holds the loss and the sample.
        posterior: What to draw from.
        pairs: How many draws.
        *key: Names the random stream.
        unperturbed: The sample before its attack, to attack anew. Without it the attack stays.
        ceiling: As for `mean_loss`.
    """
    landscape, rises, sizes = hessian.landscape, np.zeros(pairs), np.zeros(pairs)
    generator = landscape.streams.on_device("probe", "posterior", *key)
    centres = [mean_loss(landscape, [frozen], ceiling) for frozen in hessian.batches[:pairs]]
    for pair in range(pairs):
        i, shift = pair % len(hessian.batches), posterior.shift(generator)
        frozen = hessian.batches[i]
        for sign in (1, -1):
            with landscape.moved(shift, sign):
                met = landscape.freeze(unperturbed[i], *frozen.key) if unperturbed else frozen
                rises[pair] += (mean_loss(landscape, [met], ceiling) - centres[i]) / 2
            hessian.tick()
        sizes[pair] = len(frozen.batch)
    rise = float(np.average(rises, weights=sizes))
    if pairs < 2 or not math.isfinite(rise):
        return rise, math.nan
    scatter = np.sum((sizes * (rises - rise)) ** 2) * pairs / (pairs - 1)
    return rise, float(np.sqrt(scatter) / sizes.sum())
