"""What the attacks maximise, in forms that confident logits do not saturate."""

import torch
import torch.nn.functional as F
from torch import Tensor

import pacrobust as pr

_GUARD = 1e-12  # against dividing by tied logits
_CONFIDENT = 0.99
_ROUNDING = 1e-6
_SUM_ROUNDING = 1e-5
_LEAST = 1e-36  # its reciprocal, the logarithm's slope, is still finite
_FAINT = 1e-20  # far below any other example's gradient, and far above underflow


def cross_entropy(labels: Tensor) -> pr.Objective:
    """Return the cross-entropy itself: under batch statistics, each example's scale matters."""
    return lambda logits, rows: F.cross_entropy(logits, labels[rows], reduction="none")


def log_odds(labels: Tensor) -> pr.Objective:
    """Return ln((1 − p_y) / p_y), of which the cross-entropy is the softplus.

    It ranks points as the cross-entropy does and its gradient has the same direction, but neither
    rounds to zero however confident the model is.
    """

    def objective(logits: Tensor, rows: Tensor) -> Tensor:
        return _without(logits, labels[rows]).logsumexp(1) - _at(logits, labels[rows])

    return objective


def margin(labels: Tensor) -> pr.Objective:
    """Return Carlini and Wagner's margin, max_{k≠y} z_k − z_y."""

    def objective(logits: Tensor, rows: Tensor) -> Tensor:
        return _without(logits, labels[rows]).amax(1) - _at(logits, labels[rows])

    return objective


def lead(labels: Tensor, targets: Tensor | None = None) -> pr.Objective:
    """Return the margin of each example's target, or of its best rival, in `as_logits`."""

    def objective(outputs: Tensor, rows: Tensor) -> Tensor:
        logits = as_logits(outputs)
        if targets is None:
            return margin(labels)(logits, rows)
        return _at(logits, targets[rows]) - _at(logits, labels[rows])

    return objective


def as_logits(outputs: Tensor) -> Tensor:
    """Take the logarithm of rows that are probabilities, whose differences would round to 1."""
    probable = (outputs.amin(1) >= 0) & ((outputs.sum(1) - 1).abs() < _SUM_ROUNDING)
    return torch.where(probable[:, None], outputs.clamp(min=_LEAST).log(), outputs)


def dlr(labels: Tensor) -> pr.Objective:
    """Return Croce and Hein's difference of logits ratio; below 3 classes, the margin."""

    def objective(logits: Tensor, rows: Tensor) -> Tensor:
        lead = margin(labels)(logits, rows)
        if logits.shape[1] < 3:
            return lead
        top = logits.topk(3).values
        return lead / (top[:, 0] - top[:, 2] + _GUARD)

    return objective


def targeted_dlr(labels: Tensor, targets: Tensor) -> pr.Objective:
    """Return the ratio for one target class each; below 4 classes, the target's margin."""

    def objective(logits: Tensor, rows: Tensor) -> Tensor:
        lead = _at(logits, targets[rows]) - _at(logits, labels[rows])
        if logits.shape[1] < 4:
            return lead
        top = logits.topk(4).values
        return lead / (top[:, 0] - (top[:, 2] + top[:, 3]) / 2 + _GUARD)

    return objective


def rivals(logits: Tensor, labels: Tensor, count: int) -> Tensor:
    """Return up to `count` wrong classes for each example, the likeliest first."""
    return _without(logits, labels).topk(min(count, logits.shape[1] - 1)).indices


def desaturate(gradient: Tensor, logits: Tensor) -> Tensor:
    """Restore what rounding took from a softmax loss's gradient in the logits.

    Such a gradient sums to zero over the classes. Once the top class's probability rounds to 1 its
    own term is lost, and the sum of the others gives it back. Once those underflow too, only the
    direction is known: away from the top class. A gradient that does not sum to zero is kept.
    """
    confidence, top = logits.softmax(1).max(1)
    is_top = torch.arange(logits.shape[1], device=logits.device) == top[:, None]
    others = gradient.masked_fill(is_top, 0)
    underflowed = (confidence == 1) & (others.abs().amax(1) < _FAINT)
    others = torch.where(underflowed[:, None], _FAINT * _without(logits, top).softmax(1), others)
    restored = torch.where(is_top, -others.sum(1, keepdim=True), others)
    saturated = (confidence > _CONFIDENT) & (gradient.sum(1).abs() < _ROUNDING)
    return torch.where(saturated[:, None], restored, gradient)


def _at(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.gather(1, classes[:, None])[:, 0]


def _without(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.scatter(1, classes[:, None], -torch.inf)
