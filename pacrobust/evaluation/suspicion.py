"""Warnings of gradient masking and of catastrophic overfitting."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from pacrobust import registry
from pacrobust.core.batch import Batch
from pacrobust.core.source import SplitSource
from pacrobust.core.threat import Threat
from pacrobust.discovery.index import index
from pacrobust.errors import PacrobustError
from pacrobust.evaluation.judge import BATCH_SIZE, Judge
from pacrobust.results.outcomes import Outcome

_MARGIN = 0.01
_REPEATED = 32
_BASELINES = {"fgsm": "FGSM", "random": "Random noise"}
_REMEDY = "Robust accuracy is probably too high; add `apgd` or `autoattack` to the attacks."


def suspicions(
    judge: Judge, test: SplitSource, threat: Threat, attacked: Mapping[str, Outcome]
) -> list[str]:
    """Return a warning for each sign of gradient masking on a sample of the test images."""
    if threat.radius == 0:
        return []
    positions = np.unique(np.linspace(0, len(test) - 1, BATCH_SIZE).astype(np.int64))
    source = SplitSource(test.split.take(positions), test.device)
    batch = next(source.in_order(BATCH_SIZE))

    def look() -> list[str]:
        model = judge.pieces(judge.network)
        with judge.scoring("suspicion"):
            return [
                *_randomness(model, batch),
                *_masked_gradients(model, batch),
                *_probabilities(model, batch),
            ]

    warnings = judge.within_memory(source, look)
    return warnings + list(_weak_attacks(judge, source, threat, attacked, positions))


def collapse(epochs: Mapping[str, NDArray[Any]]) -> str | None:
    """Warn if robust accuracy on the training images has just collapsed as the loss fell."""
    scored = np.flatnonzero(np.isfinite(epochs["train_robust_accuracy"]))
    accuracy, loss = epochs["train_robust_accuracy"][scored], epochs["train_loss"][scored]
    if len(scored) < 2:
        return None
    peak = int(accuracy.argmax())
    fallen = (accuracy[peak:] < accuracy[peak] / 3) & (loss[peak:] < loss[peak])
    if accuracy[peak] < 0.15 or not fallen[-1] or fallen[:-1].any():
        return None
    return (
        f"Catastrophic overfitting: robust accuracy on training images fell from "
        f"{accuracy[peak]:.0%} in epoch {epochs['epoch'][scored[peak]]} to {accuracy[-1]:.0%}, "
        "while the one-step training loss fell too. Use `best`, or attack with more steps."
    )


def _randomness(model: nn.Module, batch: Batch) -> Iterator[str]:
    with torch.no_grad():
        first, second = (model(batch.images[:_REPEATED]) for _ in range(2))
    if not torch.allclose(first, second, rtol=1e-4, atol=1e-4, equal_nan=True):
        yield (
            "The model answers differently on the same input. These attacks assume that it does "
            "not, so robust accuracy is too high; remove the randomness or average over it."
        )


def _masked_gradients(model: nn.Module, batch: Batch) -> Iterator[str]:
    images = batch.images.clone().requires_grad_()
    logits = model(images)
    correct = logits.argmax(1) == batch.labels
    gradient = torch.zeros_like(images)
    if logits.requires_grad:
        loss = batch.cross_entropy(logits).sum()
        (gradient,) = torch.autograd.grad(loss, images, materialize_grads=True)
    gradient = gradient.flatten(1)
    broken = int((~torch.isfinite(gradient)).any(1).sum())
    dead = int(((gradient == 0).all(1) & correct).sum())
    for count, fault in ((broken, "NaN or infinite"), (dead, "zero")):
        if count:
            yield f"The input gradient is {fault} on {count} of {len(batch)} images. {_REMEDY}"


def _probabilities(model: nn.Module, batch: Batch) -> Iterator[str]:
    with torch.no_grad():
        outputs = model(batch.images)
    if outputs.min() >= 0 and (outputs.sum(1) - 1).abs().max() < 1e-2:
        yield (
            "The model returns probabilities, not logits. Every loss then applies a second "
            "softmax, and gradients vanish where the first saturates, so losses are wrong and "
            "robust accuracy is probably too high. Remove the model's final softmax."
        )


def _is_baseline(outcome: Outcome) -> bool:
    try:
        return bool(index().load("attack", json.loads(outcome.attack)["name"]).is_baseline)
    except PacrobustError:  # it has no registered name, or its plugin is gone
        return False


def _weak_attacks(
    judge: Judge,
    source: SplitSource,
    threat: Threat,
    attacked: Mapping[str, Outcome],
    positions: NDArray[np.int64],
) -> Iterator[str]:
    """Compare the attacks with baselines that they should never lose to."""
    strong = {
        label: outcome.correct[positions]
        for label, outcome in attacked.items()
        if not _is_baseline(outcome)
    }
    if not strong:
        return
    survivors = int(np.logical_and.reduce(list(strong.values())).sum())
    for name, title in _BASELINES.items():
        attack = registry.create("attack", name)
        left = int(judge.attacked(source, attack, threat, "suspicion", name).correct.sum())
        if survivors - left > max(1, _MARGIN * len(source)):
            yield (
                f"{title} is stronger than {' and '.join(strong)}: it leaves {left} of "
                f"{len(source)} images correct, against {survivors}. {_REMEDY}"
            )
