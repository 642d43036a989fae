"""Named random number streams, so that no part of a run disturbs another."""

import contextlib
import hashlib
import random
from collections.abc import Iterator

import attrs
import numpy as np
import torch

from pacrobust.core.device import forked_generators


@attrs.frozen
class Streams:
    """Every stream of one seed. A stream's key is its name and, say, an epoch."""

    seed: int
    device: torch.device

    def on_device(self, *key: str | int) -> torch.Generator:
        """Return a fresh generator for tensors on the device."""
        return torch.Generator(self.device).manual_seed(self._seed(key))

    def on_host(self, *key: str | int) -> torch.Generator:
        """Return a fresh generator whose numbers are the same for every device."""
        return torch.Generator().manual_seed(self._seed(key))

    @contextlib.contextmanager
    def as_global(self, *key: str | int) -> Iterator[None]:
        """Stand in for the global generators of torch, NumPy and Python, then restore them.

        Dropout and initialisers take no generator, and a plugin may use any of the three.
        """
        seed = self._seed(key)
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        try:
            with forked_generators(self.device, seed):
                yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002

    def _seed(self, key: tuple[str | int, ...]) -> int:
        text = "/".join(map(str, (self.seed, *key)))
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1
