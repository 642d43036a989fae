"""What the simulated device holds, and what it has been asked to do."""

import inspect
import math
import weakref
from collections import Counter

import attrs
import torch

CUDA = torch.device("cuda", 0)


@attrs.define(eq=False)
class Device:
    """The device's accounts.

    Attributes:
        capacity: Its memory in bytes. A test may lower it at any time.
        used: The bytes that live tensors take.
        peak: The most that they have taken.
        waits: How often the host waited for it, by the module that made it wait.
        flops: Operations in convolutions and matrix products: "float32", "tf32" and "bfloat16".
    """

    capacity: float = math.inf
    used: int = 0
    peak: int = 0
    waits: Counter = attrs.Factory(Counter)
    flops: Counter = attrs.Factory(Counter)
    _storages: dict = attrs.Factory(dict)

    def allocate(self, tensor):
        """Charge for a host tensor's storage until that is freed."""
        storage = tensor.untyped_storage()
        key, size = id(storage), storage.nbytes()
        if key in self._storages:
            return
        if self.used + size > self.capacity:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
        self.used += size
        self.peak = max(self.peak, self.used)
        self._storages[key] = weakref.ref(storage, lambda _: self._free(key, size))

    def wait(self):
        """Blame a wait on the innermost caller that is neither torch nor the simulation."""
        frame = inspect.currentframe()
        while frame.f_globals["__name__"].startswith(("torch", __package__, "contextlib")):
            frame = frame.f_back
        self.waits[frame.f_globals["__name__"]] += 1

    def _free(self, key, size):
        del self._storages[key]
        self.used -= size


active: list[Device] = [Device()]
"""The last one is charged. Tensors may outlive their simulation, so this is never empty."""
