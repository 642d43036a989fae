"""Attacking the network that the bounds are about: batch norm keeps the clean statistics."""

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.pgd import Pgd
from pacrobust_builtin.bounds.graph import Graph, trace

STEPS_HELP = "PGD steps per restart."
STEP_HELP = "PGD's step size, as a multiple of its present radius."
RESTARTS_HELP = "PGD's random restarts. Each example keeps its worst case."

_LONGEST_STEP = 0.999  # `pgd` takes a longer one for a mistake in the units


def attack(
    model: nn.Module,
    batch: pr.Batch,
    context: pr.Context,
    radius: float,
    *,
    steps: int,
    step: float,
    restarts: int,
) -> pr.Batch:
    """Return the batch with PGD's points in the L∞ ball of this radius."""
    if not radius:
        return batch
    statistics = context.statistics(model, "batch" if model.training else "running")
    with statistics, context.float32(model), torch.no_grad():
        graph, _ = trace(model, batch.images)
    pgd = Pgd(steps=steps, step_size=min(step * radius, _LONGEST_STEP), restarts=restarts)
    adversarial = pgd.perturb(
        _AsModule(graph),
        batch.images,
        batch.labels,
        attrs.evolve(context.threat, radius=min(radius, 1)),
        generator=context.generator,
        objective=batch.cross_entropy,
    )
    return batch.with_adversarial(adversarial)


class _AsModule(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._graph = graph

    def forward(self, images: Tensor) -> Tensor:
        return self._graph(images)
