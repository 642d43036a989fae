"""Which wrong classes are nearest, by the model's linearisation at each image."""

import torch
from torch import Tensor

from pacrobust.evaluation.distances.nearest import Nearest, gradient_of

_FEW = 32  # up to this many classes, all are linearised
_PROBES = 16
_PROBE_SIZE = 0.01
_ROUND = 10
_MOST = 100
_SLACK = 2.0  # for the error of the probes


def nearest_rivals(nearest: Nearest, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Return wrong classes in columns, nearest first, and their distances if the model were linear.

    A distance is infinite if the pixel range ends first, or the class was not worth a gradient.
    """
    gaps = -_leads(nearest, nearest.images)
    few = gaps.shape[1] <= _FEW
    guesses = gaps if few else gaps / _spreads(nearest, gaps, generator)
    guesses = guesses.nan_to_num().scatter(1, nearest.labels[:, None], torch.inf)
    guesses, classes = guesses.topk(min(gaps.shape[1] - 1, _MOST), largest=False)
    distances, rows = torch.full_like(guesses, torch.inf), nearest.all_rows()
    width = _FEW if few else _ROUND
    for first in range(0, classes.shape[1], width):
        if first:
            rate = (distances / guesses).nan_to_num(torch.inf, torch.inf).amin(1)
            hopeful = rate * guesses[:, first] < _SLACK * distances.amin(1)
            if not len(rows := hopeful.nonzero()[:, 0]):
                break
        columns = slice(first, first + width)
        distances[rows, columns] = _linear_distances(nearest, rows, classes[rows, columns])
    distances, order = distances.sort(dim=1, stable=True)
    return classes.gather(1, order), distances


@torch.no_grad()
def _leads(nearest: Nearest, points: Tensor) -> Tensor:
    logits: Tensor = nearest.fast(points)
    return logits - logits.gather(1, nearest.labels[:, None])


def _spreads(nearest: Nearest, gaps: Tensor, generator: torch.Generator) -> Tensor:
    """Estimate the lengths of all classes' gradients at once, from how noise moves their leads."""
    squares, images = torch.zeros_like(gaps), nearest.images
    for _ in range(_PROBES):
        noise = images.new_empty(images.shape).normal_(std=_PROBE_SIZE, generator=generator)
        squares += (_leads(nearest, (images + noise).clamp_(0, 1)) + gaps).square()
    return squares.sqrt().clamp(min=1e-12)


def _linear_distances(nearest: Nearest, rows: Tensor, classes: Tensor) -> Tensor:
    images = nearest.images[rows]
    points = images.clone().requires_grad_()
    logits = nearest.fast(points)
    leads = logits.gather(1, classes) - logits.gather(1, nearest.labels[rows, None])
    distances = []
    for lead in leads.unbind(1):
        gradient, gap = gradient_of(lead, points, again=True), -lead.detach()
        size = nearest.norm.size(nearest.norm.shortest(gradient, gap, images))
        most = (gradient * ((gradient > 0).float() - images)).flatten(1).sum(1)
        distances.append(torch.where(most > gap, size, torch.inf))
    return torch.stack(distances, 1)
