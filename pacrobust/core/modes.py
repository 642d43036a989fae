"""Switching a model between train and eval mode temporarily."""

import contextlib
from collections.abc import Iterator

from torch import jit, nn
from torch.nn.modules.batchnorm import _NormBase

from pacrobust.config.settings import Statistics


def norm_layers(model: nn.Module) -> list[_NormBase]:
    """Return the layers that keep running statistics."""
    return [m for m in model.modules() if isinstance(m, _NormBase) and m.running_mean is not None]


@contextlib.contextmanager
def frozen_statistics(model: nn.Module, statistics: Statistics) -> Iterator[None]:
    """Normalise by batch or running statistics without updating the running ones."""
    flags = [(module, module.training) for module in model.modules()]
    tracking = [(layer, layer.track_running_stats) for layer in norm_layers(model)]
    # A scripted layer has that flag compiled in, so its buffers are put back instead.
    scripted = [module for module, _ in flags if isinstance(module, jit.ScriptModule)]
    buffers = [(each, each.clone()) for m in scripted for each in m.buffers(recurse=False)]
    model.train(statistics == "batch")
    for layer, _ in tracking:
        layer.track_running_stats = not layer.training
    try:
        yield
    finally:
        for module, training in flags:
            module.training = training
        for layer, tracked in tracking:
            layer.track_running_stats = tracked
        for buffer, before in buffers:
            buffer.data.copy_(before)
