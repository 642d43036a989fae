"""Sliding along the decision boundary towards the image.

Each step is one of PGD, in a ball whose radius follows the boundary by Newton's method. That is
the idea of FMN (Pintor et al., 2021), here with a target class and momentum.
"""

import math

import torch
from torch import Tensor

from pacrobust.core.norms import L1, NORMS, Norm
from pacrobust.evaluation.distances.nearest import Nearest, Tangent, per_image

_FIRST_STEP, _LAST_STEP = 2.0, 0.02
_MOMENTUM = 0.6
_SHRINKING, _GROWTH = 0.4, 1.5  # the most that the radius changes in a step, at first
_CAUTION = 0.3  # how far an extrapolation to the boundary is distrusted


def linear_start(nearest: Nearest, rows: Tensor, targets: Tensor) -> Tensor:
    """Return the shift to each target's boundary, if the model were linear."""
    images = nearest.images[rows]
    tangent = nearest.tangent(rows, targets, torch.zeros_like(images))
    return nearest.norm.shortest(tangent.gradient, -tangent.lead, images)


def descend(
    nearest: Nearest, rows: Tensor, targets: Tensor, shift: Tensor, steps: int, widening: float = 0
) -> tuple[Tensor, Tensor]:
    """Offer the best points met. Return the most promising shift, and its estimated distance.

    With `widening`, the first half of the run is in a ball that shrinks from 1 + widening times
    the distance. That reaches pixels which have no slope near the image.
    """
    norm, images = nearest.norm, nearest.images[rows]
    best = tangent = nearest.tangent(rows, targets, shift)
    least, heading = _estimate(norm, best), torch.zeros_like(images)
    inside, inside_size = shift, norm.size(shift).masked_fill(tangent.lead <= 0, torch.inf)
    for step in range(steps):
        heading = heading.mul_(_MOMENTUM).add_(_unit(tangent.gradient))
        known = nearest.distances[rows].minimum(inside_size)
        radius = _radius(norm, tangent, known, step / steps, widening)
        shift = _stepped(norm, images, tangent.shift, heading, radius, step / steps)
        tangent = nearest.tangent(rows, targets, shift)
        estimate, size = _estimate(norm, tangent), norm.size(shift)
        best, least = best.unless(estimate < least, tangent), least.minimum(estimate)
        nearer = (tangent.lead > 0) & (size < inside_size)
        inside = torch.where(per_image(nearer, shift), shift, inside)
        inside_size = torch.where(nearer, size, inside_size)
    nearest.cross(rows, best)
    found = inside_size.isfinite().nonzero()[:, 0]
    nearest.offer(rows[found], images[found] + inside[found])
    return best.shift, least


def _radius(norm: Norm, tangent: Tangent, known: Tensor, done: float, widening: float) -> Tensor:
    """Return the next radius, given the `known` distance and the share of the run that is done."""
    freedom = 1 - 0.9 * done
    stretch = tangent.stretch.clamp(_SHRINKING**freedom, _GROWTH**freedom)
    radius = (norm.size(tangent.shift) * stretch).minimum(known)
    if widening and done < 0.5:
        return torch.where(known.isfinite(), known * (1 + widening * (1 - 2 * done)), radius)
    return radius


def _stepped(
    norm: Norm, images: Tensor, shift: Tensor, heading: Tensor, radius: Tensor, done: float
) -> Tensor:
    """Take one step of PGD, of a length that falls along a cosine."""
    shift = shift * per_image((radius / norm.size(shift)).nan_to_num(1.0).clamp(max=1), images)
    points, radius = images + shift, per_image(radius, images)
    heading = heading * torch.where(heading > 0, points < 1, points > 0)
    length = _LAST_STEP + (_FIRST_STEP - _LAST_STEP) * (1 + math.cos(math.pi * done)) / 2
    if isinstance(norm, L1):
        # The projection makes the step sparse. The steepest pixel can overtake the most changed.
        points += length * _peak(shift) * (heading / _peak(heading)).nan_to_num(0.0)
    else:
        points = points.add_(length * radius * norm.direction(heading)).clamp_(0, 1)
    return norm.confine(points, images, radius) - images


def _estimate(norm: Norm, tangent: Tangent) -> Tensor:
    """Return the distance to the boundary along the shift, erring on the far side."""
    change = tangent.stretch.clamp(min=1 - _CAUTION) - 1
    estimate = norm.size(tangent.shift) * (1 + change + _CAUTION * change.abs())
    return estimate.nan_to_num(torch.inf, torch.inf)


def _unit(gradient: Tensor) -> Tensor:
    return NORMS["l2"].direction(gradient)


def _peak(batch: Tensor) -> Tensor:
    return per_image(batch.abs().flatten(1).amax(1), batch)
