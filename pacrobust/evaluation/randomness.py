"""Telling a random network from a deterministic one."""

import pickle
import random

import numpy as np
import torch
from torch import nn

from pacrobust.core.source import SplitSource
from pacrobust.evaluation.rounding import differ

_IMAGES = 4
_PAIRS = 2
_PAIRS_IF_IT_DRAWS = 256  # they find what changes one call in 100 with a chance of 99%
_GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


@torch.no_grad()
def is_random(network: nn.Module, source: SplitSource) -> bool:
    """Say whether two calls on the same images differ by more than a GPU's rounding.

    A network that draws random numbers is tried many times, since they may matter only rarely.
    """

    def varies(turn: int) -> bool:
        positions = (turn + torch.arange(_IMAGES) * len(source) // _IMAGES) % len(source)
        images = source.at(positions).images
        return differ(network(images), network(images))

    before = _global_states(source.device)
    if any(map(varies, range(_PAIRS))):
        return True
    draws = before != _global_states(source.device) or _holds_a_generator(network)
    return draws and any(map(varies, range(_PAIRS, _PAIRS_IF_IT_DRAWS)))


def _global_states(device: torch.device) -> bytes:
    states = [torch.get_rng_state()]
    if device.type != "cpu":
        states.append(getattr(torch, device.type).get_rng_state(device))
    others = random.getstate(), np.random.get_state()  # noqa: NPY002
    return pickle.dumps(([state.numpy().tobytes() for state in states], others))


def _holds_a_generator(network: nn.Module) -> bool:
    held = (value for module in network.modules() for value in vars(module).values())
    return any(isinstance(value, _GENERATORS) for value in held)
