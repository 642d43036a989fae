"""The covariance of a minibatch's gradient along given directions."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pacrobust.curvature.landscape import FrozenBatch, Landscape
from pacrobust.curvature.projection import project


def noise_matrix(
    landscape: Landscape,
    batches: Iterable[FrozenBatch],
    vectors: Tensor,
    tick: Callable[[], None] = lambda: None,
) -> NDArray[np.float64]:
    """Return Γ = Cov(Vᵀg). Centring removes weight decay, which is the same in every batch."""
    projections = []
    for frozen in batches:
        gradient = landscape.gradient(frozen)
        with landscape.measuring():
            projections.append(project(vectors, gradient.to(vectors.device)))
        tick()
    samples = torch.stack(projections).cpu().numpy().astype(np.float64)
    return np.atleast_2d(np.cov(samples, rowvar=False, ddof=1))
