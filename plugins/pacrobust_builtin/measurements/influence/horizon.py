"""How long training has had to respond to an image: T in f(λ) = (1 − e^(−T(λ + d)))/(λ + d)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

import pacrobust as pr
from pacrobust_builtin.measurements.influence.layers import Layer

_SHORTEST, _LONGEST = 1e-6, 1e9


def response(curvature: Tensor, time: float, decay: float) -> Tensor:
    """Return f(λ): how far gradient flow moves in this time under a unit force."""
    exponent = ((curvature + decay) * time).clamp_min(1e-20)
    return -torch.expm1(-exponent) / exponent * time


def time_from_rates(snapshot: pr.Snapshot) -> float:
    """Return Σ η/(1 − μ), which holds for SGD alone."""
    if snapshot.epoch is None:
        raise pr.InputError(
            "gap-estimate needs the learning rates that led to these weights, and they have none. "
            "Measure a run's own weights, or use a Tracker."
        )
    if not snapshot.steady_sgd:
        raise pr.InputError(
            "These weights do not come from unclipped SGD with one momentum and one weight decay, "
            "so the learning rates do not tell gap-estimate how far they could move. In a suite, "
            'give it the option horizon = "distance".'
        )
    return _elapsed(snapshot)


def distance_from_start(snapshot: pr.Snapshot, layers: Sequence[Layer]) -> float:
    """Return ‖w − e^(−Td)·w₀‖²: the move that weight decay does not account for."""
    initial = snapshot.kept("initial").model
    left, total = math.exp(-_elapsed(snapshot) * snapshot.weight_decay), 0.0
    for layer in layers:
        before = dict(initial.get_submodule(layer.name).named_parameters())
        start = layer.join([before[name] for name in ("weight", "bias")[: len(layer.parameters)]])
        total += float((layer.join(layer.parameters) - left * start).square().sum())
    return total


def time_from_distance(
    distance: float, curvatures: Sequence[Tensor], noises: Sequence[Tensor], decay: float
) -> float:
    """Return the T at which Σ f(λ)²·noise, the jackknife's variance of w, equals `distance`.

    The images together cannot have moved the weights further than the weights did move.
    """
    low, high = _SHORTEST, _LONGEST
    while high > 1.001 * low:
        time = math.sqrt(low * high)
        pairs = zip(curvatures, noises, strict=True)
        variance = sum(
            (response(each, time, decay).square() * noise).sum() for each, noise in pairs
        )
        low, high = (time, high) if variance < distance else (low, time)
    return low


def _elapsed(snapshot: pr.Snapshot) -> float:
    return float(snapshot.rates.sum()) / (1 - snapshot.momentum)
