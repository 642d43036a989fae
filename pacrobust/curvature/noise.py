"""Minibatch gradients along given directions, whose covariance is the gradient noise Γ."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pacrobust.core.batch import Batch
from pacrobust.core.feed import Feed
from pacrobust.core.precision import true_float32
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.projection import project
from pacrobust.curvature.subspace import Floats


def noise_along(hessian: Hessian, vectors: Tensor, feed: Feed, batches: int, step: int) -> Floats:
    """Return a row Vᵀg for each fresh batch. They are drawn with replacement.

    Weight decay is left out, since it is the same in every batch.
    """
    landscape, projections = hessian.landscape, []
    for i, batch in enumerate(noise_batches(feed, batches, step)):
        gradient = landscape.gradient(landscape.freeze(batch, "noise", step, i))
        with true_float32(gradient.device):
            projections.append(project(vectors, gradient.to(vectors.device)))
        hessian.tick()
    return torch.stack(projections).cpu().numpy().astype(np.float64)


def noise_batches(feed: Feed, batches: int, step: int) -> Iterator[Batch]:
    """Yield the batches that measure the noise at this step."""
    return itertools.islice(feed.independent("probe", "noise", step), batches)
