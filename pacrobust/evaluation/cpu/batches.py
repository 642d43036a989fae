"""Batches whose activations fit in a CPU's caches."""

from collections.abc import Sequence

from torch import Tensor

from pacrobust.core.acceleration import cpu_accelerated

_SIZE = 128


def cache_sized(images: Tensor) -> Sequence[Tensor]:
    """Split a large batch on a CPU, and leave any other whole."""
    split = len(images) > _SIZE and cpu_accelerated(images.device)
    return images.split(_SIZE) if split else (images,)
