"""Counting the tensors that are alive at once, whatever the allocator keeps around them."""

import weakref
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class LiveTensors(TorchDispatchMode):
    """Follows the storage of every new tensor. It does not see a kernel's own workspace.

    On the meta device nothing is computed, so it can count work that would take hours.

    Attributes:
        peak: The most bytes so far.
    """

    def __init__(self) -> None:
        super().__init__()
        self._sizes: dict[int, int] = {}
        self._held = self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = _storages((args, kwargs))
        for key, storage in _storages(result).items():
            if key not in given and key not in self._sizes:
                self._sizes[key] = storage.nbytes()
                self._held += storage.nbytes()
                weakref.finalize(storage, self._release, key)
        self.peak = max(self.peak, self._held)
        return result

    def _release(self, key: int) -> None:
        self._held -= self._sizes.pop(key)


def _storages(values: Any) -> dict[int, Any]:
    found = (leaf.untyped_storage() for leaf in tree_leaves(values) if isinstance(leaf, Tensor))
    return {id(storage): storage for storage in found}
