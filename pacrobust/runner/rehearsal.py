"""Letting a run's attacks refuse their options now, and not after days of training."""

import torch
from torch import Tensor, nn

from pacrobust.config.describe import walk
from pacrobust.config.settings import RunConfig
from pacrobust.core.data import Spec
from pacrobust.core.interfaces import Attack
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError
from pacrobust.runner.assembly import threat_of


class _ReachedError(Exception):
    pass


class _Tripwire(nn.Module):
    def forward(self, _images: Tensor) -> Tensor:
        raise _ReachedError


def check_attacks(config: RunConfig, spec: Spec) -> None:
    """Start each attack under the run's threat, and stop it at its first call of the model."""
    users = {
        "method": config.method,
        "evaluate.attack": config.evaluate.attack if config.evaluate.every else None,
        "evaluate.attacks": config.evaluate.attacks,
    }
    for key, attack in (each for top, user in users.items() for each in walk(user, top)):
        if isinstance(attack, Attack):
            try:
                _start(attack, config, spec)
            except InputError as error:
                raise InputError(f"{key}: {error}") from error
            except Exception:
                continue  # The stand-in for the model may be the cause; a true fault recurs.


def _start(attack: Attack, config: RunConfig, spec: Spec) -> None:
    images = torch.full((2, spec.channels, spec.height, spec.width), 0.5)
    with Streams(0, torch.device("cpu")).as_global("check"):
        attack.perturb(
            _Tripwire(), images, torch.arange(2), threat_of(config), generator=torch.Generator()
        )
