"""`pacrobust.load_network`: a trained network without its data."""

import os

from torch import Tensor, nn

from pacrobust.config.values import to_path
from pacrobust.errors import InputError
from pacrobust.loading import surrogate
from pacrobust.loading.module import with_gradients


def load_network(
    source: str | os.PathLike[str] | nn.Module, images: Tensor, weights: str = "last"
) -> nn.Module:
    """Return a frozen copy in eval mode, from images in [0, 1] to logits. No dataset is read.

    Args:
        source: One run's folder, or a module, which stays as it is.
        images: A batch that it must take. The copy is on their device.
        weights: Which of a run's weights, as for `load_snapshot`.
    """
    if images.ndim != 4:
        raise InputError(
            f"Images need the shape (N, channels, height, width), not {tuple(images.shape)}."
        )
    _, channels, height, width = images.shape
    shape = channels, height, width
    with with_gradients():
        if isinstance(source, nn.Module):
            network = surrogate.from_module(source, shape, images.device)
        else:
            network = surrogate.from_run(to_path(source), weights, shape, images.device)
    return network.eval().requires_grad_(False)
