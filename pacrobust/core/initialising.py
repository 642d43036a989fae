"""The weights that a method asks a fresh network to start from."""

import torch
from torch import nn

from pacrobust.config.describe import name_of
from pacrobust.core.data import Spec
from pacrobust.core.interfaces import Method, Model
from pacrobust.core.network import Network
from pacrobust.core.streams import Streams
from pacrobust.errors import PacrobustError


def initialised(
    network: Network, model: Model, spec: Spec, method: Method, streams: Streams
) -> Network:
    """Give a network that `model` just built the method's weights, but in its frozen layers."""
    with streams.as_global("method's initialisation", "global"):
        drawn = method.initial_weights(network.module, streams.on_host("method's initialisation"))
    weights = dict(network.module.named_parameters(remove_duplicate=False))
    for name, values in drawn.items():
        if name not in weights or weights[name].shape != values.shape:
            raise PacrobustError(
                f"The method '{name_of(method)}' returned '{name}' of shape {tuple(values.shape)} "
                "from initial_weights. Use the names and shapes of model.named_parameters()."
            )
    if drawn and not _is_pretrained(network.module, model, spec, streams):
        with torch.no_grad():
            for name, values in drawn.items():
                if weights[name].requires_grad:
                    weights[name].copy_(values)
    return network


def _is_pretrained(module: nn.Module, model: Model, spec: Spec, streams: Streams) -> bool:
    """Say whether a layer that trains has the same weights, not all alike, under another seed."""
    with streams.as_global("another initialisation"):
        other = model.build(spec)
    return any(
        ours.dim() > 1 and ours.requires_grad and torch.equal(ours.cpu(), theirs.cpu())
        for ours, theirs in zip(module.parameters(), other.parameters(), strict=True)
        if theirs.numel() and theirs.min() < theirs.max()
    )
