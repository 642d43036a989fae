"""What an attack must do."""

import functools
from typing import Any

import attrs
import torch
from torch import Tensor

from pacrobust.core.batch import Batch
from pacrobust.core.data import Normalization
from pacrobust.core.interfaces import Attack
from pacrobust.core.network import Network, build_network
from pacrobust.core.threat import Threat
from pacrobust.testing import effects
from pacrobust.testing.case import Case, Checks
from pacrobust.testing.geometry import check_points
from pacrobust.testing.samples import L1, L2, LINF, SmallNetwork, random_batch
from pacrobust.testing.verdicts import CannotRun, FaultError, may_decline

_GENERATOR = "Pass generator=generator to every random call."


def _ball(threat: Threat, case: Case[Attack]) -> None:
    """Evaluate a batch, one image with an early stop, and a batch at a radius of 0."""
    for count, ball, early in (
        (6, threat, False),
        (1, threat, True),
        (2, attrs.evolve(threat, radius=0.0), False),
    ):
        network, batch = _target(case, count)
        images = batch.images.clone()
        points = _attack(case, network, batch, ball, stop_early=early)
        check_points(case.subject, points, images, ball)


def _l1_ball(case: Case[Attack]) -> None:
    """Only an attack that claims L1 is held to it, since plugins may be older than that norm."""
    if case.subject.supports_l1:
        _ball(L1, case)


def _training(case: Case[Attack]) -> None:
    """Attack on a method's objective, under batch statistics unless it declines those."""
    try:
        _train(case, batch_statistics=True)
    except CannotRun:
        _train(case, batch_statistics=False)


def _train(case: Case[Attack], *, batch_statistics: bool) -> None:
    network, batch = _target(case)
    images = batch.images.clone()
    network.train(batch_statistics)
    with effects.unchanged("perturb", effects.flags(network), effects.gradients(network)):
        points = _attack(case, network, batch, LINF, objective=batch.cross_entropy)
    check_points(case.subject, points, images, LINF)


def _determinism(case: Case[Attack]) -> None:
    answers = []
    for attempt in range(2):
        with case.streams.as_global("attempt", attempt):
            answers.append(_attack(case, *_target(case), LINF))
    if not effects.same(*answers):
        raise FaultError(f"One generator gave two different answers. {_GENERATOR}")


def _side_effects(case: Case[Attack]) -> None:
    network, batch = _target(case)
    # Gradients that are already there show a zero_grad too.
    batch.cross_entropy(network(batch.images)).mean().backward()
    with effects.unchanged(
        "perturb",
        effects.inputs(batch.images, batch.labels),
        effects.weights(network),
        effects.gradients(network),
        effects.flags(network),
        effects.buffers(network, "Leave the model in the mode that it came in."),
        effects.generators(_GENERATOR),
    ):
        _attack(case, network, batch, LINF)


def _keeps_successes(case: Case[Attack]) -> None:
    """Check that a misclassified point which the attack has met is not given up again."""
    network, batch = _target(case)
    images, broken = batch.images.clone(), torch.zeros_like(batch.labels, dtype=torch.bool)

    def watch(_module: object, given: tuple[Tensor, ...], logits: Tensor) -> None:
        points = given[0].detach()
        # The balls do not overlap, so a point belongs to the image whose ball holds it.
        inside = (points[:, None] - images).flatten(2).abs().amax(2) <= LINF.radius + 1e-7
        valid = (points == points.clamp(0, 1)).flatten(1).all(1, keepdim=True)
        wrong = logits.argmax(1, keepdim=True) != batch.labels
        broken.logical_or_((inside & valid & wrong).any(0))

    with network.register_forward_hook(watch):
        points = _attack(case, network, batch, LINF)
    if lost := int((broken & (network(points).argmax(1) == batch.labels)).sum()):
        raise FaultError(
            f"For {lost} of {len(batch)} images it met a misclassified point but returned a "
            "correct one, which overstates robustness. Without an objective, keep each example's "
            "misclassified point."
        )


def _target(case: Case[Attack], count: int = 6) -> tuple[Network, Batch]:
    """Return a network in eval mode, and images that it classifies correctly."""
    network = build_network(
        SmallNetwork(), case.spec, Normalization(0.5, 0.3), case.streams, "float32"
    )
    batch = random_batch(case, count)
    return network, attrs.evolve(batch, labels=network.eval()(batch.images).argmax(1))


def _attack(case: Case[Attack], network: Network, batch: Batch, threat: Threat, **how: Any) -> Any:
    generator = case.streams.on_device("attack")
    with may_decline("to train" if "objective" in how else f"the {threat.norm} threat"):
        return case.fresh().perturb(
            network, batch.images, batch.labels, threat, generator=generator, **how
        )


CHECKS: Checks[Attack] = {
    "linf ball": functools.partial(_ball, LINF),
    "l2 ball": functools.partial(_ball, L2),
    "l1 ball, if supports_l1": _l1_ball,
    "training": _training,
    "determinism": _determinism,
    "side effects": _side_effects,
    "keeps successes": _keeps_successes,
}
