"""Letting a run's attacks refuse their options now, and not after days of training."""

import torch
from torch import Tensor, nn

from pacrobust.assembly.trainers import threat_of
from pacrobust.config.describe import walk
from pacrobust.config.settings import EvaluateSettings, RunConfig
from pacrobust.config.threats import check_threats, further_threats
from pacrobust.core.data import Spec
from pacrobust.core.interfaces import Attack
from pacrobust.core.splits import Splits
from pacrobust.core.streams import Streams
from pacrobust.core.threat import Threat
from pacrobust.errors import InputError
from pacrobust.measuring.corruptions import check_corruptions

_User = tuple[str, object, Threat]
"""A key, the settings under it that may hold attacks, and the threat that those will meet."""


class _ReachedError(Exception):
    pass


class _Tripwire(nn.Module):
    def forward(self, _images: Tensor) -> Tensor:
        raise _ReachedError


def check_scoring(settings: EvaluateSettings, threat: Threat, splits: Splits) -> None:
    """Refuse now, outside a suite, what would stop a final score after its first attacks."""
    splits.sample(splits.test, settings.pr.size, "evaluate.pr.size")
    check_threats(threat, settings)
    _check_classes(settings.attacks, splits)
    _try(_under_further_threats(settings, threat), splits.spec)
    check_corruptions(settings.corruptions, splits)


def check_attacks(config: RunConfig, splits: Splits) -> None:
    """Start each attack under its threat, and stop it at its first call of the model."""
    scoring, pr, threat = config.evaluate, config.evaluate.pr, threat_of(config)
    users: list[_User] = [
        ("method", config.method, threat),
        ("evaluate.attack", scoring.attack if scoring.every else None, threat),
        ("evaluate.attacks", scoring.attacks, threat),
        *_under_further_threats(scoring, threat),
    ]
    if pr.draws:
        users += [("evaluate.pr.noise", pr.noise, Threat(norm=pr.norm, radius=r)) for r in pr.radii]
    _check_classes((scoring.attack, *scoring.attacks), splits)
    _try(users, splits.spec)


def _check_classes(attacks: tuple[object, ...], splits: Splits) -> None:
    for _, attack in walk(attacks):
        if isinstance(attack, Attack):
            attack.check_classes(splits.data.classes)


def _under_further_threats(settings: EvaluateSettings, own: Threat) -> list[_User]:
    balls = (Threat(norm=each.norm, radius=each.radius) for each in further_threats(own, settings))
    return [("evaluate.attacks", settings.attacks, ball) for ball in balls]


def _try(users: list[_User], spec: Spec) -> None:
    found = ((*each, ball) for top, user, ball in users for each in walk(user, top))
    for key, attack, ball in found:
        if isinstance(attack, Attack):
            try:
                _start(attack, ball, spec)
            except InputError as error:
                raise InputError(f"{key}: {error}") from error
            except Exception:
                continue  # The stand-in for the model may be the cause; a true fault recurs.


def _start(attack: Attack, threat: Threat, spec: Spec) -> None:
    images = torch.full((2, spec.channels, spec.height, spec.width), 0.5)
    with Streams(0, torch.device("cpu")).as_global("check"):
        attack.perturb(_Tripwire(), images, torch.arange(2), threat, generator=torch.Generator())
