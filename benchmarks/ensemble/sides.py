"""Each side's evaluation of one network, as its users would call it."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import pyautoattack
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust.core.precision import true_float32
from pacrobust_builtin.attacks.ensemble.attack import Ensemble

_PASSES: Counter[str] = Counter()


@attrs.frozen(kw_only=True)
class Side:
    """Which images stayed correct, and what it cost. Passes are means over all images."""

    robust: list[bool]
    seconds: float
    forward: float
    backward: float
    broken_by: dict[str, int]
    warnings: list[str] = attrs.Factory(list)


class Counting(nn.Module):
    """Counts the images that pass through a model, each way."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.training = model, False

    def forward(self, images: Tensor) -> Tensor:
        # Flattening makes the gradient contiguous, without which pyautoattack fails.
        inputs = images.flatten().view(images.shape)
        _PASSES["forward"] += len(images)
        if inputs.requires_grad:
            inputs.register_hook(lambda gradient: _PASSES.update(backward=len(gradient)))
        return self.model(inputs)


@attrs.frozen(kw_only=True)
class CountedEnsemble(Ensemble):
    """`ensemble`, with its passes counted."""

    def perturb_in_parts(self, model: nn.Module, *task: Any, **how: Any) -> tuple[Tensor, Tensor]:
        return super().perturb_in_parts(Counting(model), *task, **how)


def ours(network: nn.Module, images: Tensor, labels: Tensor, threat: pr.Threat, seed: int) -> Side:
    """Time the whole of `pr.evaluate`, with its checks for gradient masking."""

    def evaluate() -> dict[str, Any]:
        ball = {"norm": threat.norm, "radius": threat.radius}
        score = pr.evaluate(network, (images, labels), **ball, attacks=CountedEnsemble(), seed=seed)
        (outcome,) = score.attacks.values()
        parts = Counter(filter(None, outcome.broken_by.tolist()))
        return {"robust": score.robust, "broken_by": dict(parts), "warnings": score.warnings}

    return _timed(evaluate, len(labels))


def theirs(
    network: nn.Module, images: Tensor, labels: Tensor, threat: pr.Threat, seed: int
) -> Side:
    """Run the standard version's four parts in its order, each on what the last one left."""
    norm = {"linf": "Linf", "l2": "L2"}[threat.norm]
    attack = pyautoattack.AutoAttack(
        Counting(network), norm=norm, eps=threat.radius, seed=seed, device=images.device
    )

    def evaluate() -> dict[str, Any]:
        robust, broken_by = network(images).argmax(1) == labels, {}
        for part in list(attack.attacks_to_run):
            if len(rows := robust.nonzero()[:, 0]):
                attack.attacks_to_run = [part]
                points, _ = attack.run_standard_evaluation(images[rows], labels[rows])
                robust[rows] = network(points).argmax(1) == labels[rows]
                broken_by[part] = len(rows) - int(robust.sum())
        return {"robust": robust.cpu().numpy(), "broken_by": broken_by}

    with true_float32(images.device):
        return _timed(evaluate, len(labels))


def _timed(evaluate: Callable[[], dict[str, Any]], images: int) -> Side:
    _PASSES.clear()
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    started = clock()
    found = evaluate()
    return Side(
        **found | {"robust": np.asarray(found["robust"]).tolist()},
        seconds=clock() - started,
        forward=_PASSES["forward"] / images,
        backward=_PASSES["backward"] / images,
    )
