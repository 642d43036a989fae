"""What `ibp`'s whole `verify` call costs, in forward passes of the same network."""

import time
from collections.abc import Callable
from typing import Any

import torch

import pacrobust as pr

BATCH = 256
MODELS: dict[str, dict[str, Any]] = {
    "mlp": {},
    "cnn": {},
    "cnn7": {},
    "preact-resnet": {"widths": [16, 32, 64], "depths": [1, 1, 1]},
}
_SECONDS, _LEAST_ROUNDS = 1.5, 2


def seconds(name: str, spec: pr.Spec) -> tuple[float, float]:
    """Return the least CPU time of a forward pass and of `verify`. Neither depends on weights."""
    torch.manual_seed(0)
    network = pr.registry.create("model", name, **MODELS[name]).build(spec).eval()
    images = torch.rand(BATCH, spec.channels, spec.height, spec.width)
    labels, threat = torch.randint(spec.classes, (BATCH,)), pr.Threat(radius=0.1)
    ibp = pr.registry.create("verifier", "ibp")
    rounds: list[tuple[float, float]] = []
    while len(rounds) < _LEAST_ROUNDS or sum(map(sum, rounds)) < _SECONDS:
        forward = _once(lambda: network(images))
        verify = _once(
            lambda: ibp.verify(network, images, labels, threat, generator=torch.Generator())
        )
        rounds.append((forward, verify))
    return min(forward for forward, _ in rounds), min(verify for _, verify in rounds)


@torch.no_grad()
def _once(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started
