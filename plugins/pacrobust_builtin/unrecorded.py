"""Finding what a recording of torch's calls misses, in the kernels that those calls run."""

import contextlib
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_READING_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Watch(TorchDispatchMode):
    """Notes each way in which features act outside the recorded graph.

    Args:
        features: The ids of the tensors that depend on the images.

    Attributes:
        faults: Those ways, in words. TorchScript would wrap an error, so none is raised.
    """

    def __init__(self, features: Container[int]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.faults: list[str] = []
        self._features = features
        self._call: str | None = ""

    @contextlib.contextmanager
    def during(self, call: str | None) -> Iterator[None]:
        """Put the block's kernels down to a recorded call, or with `None` ignore them."""
        outer, self._call = self._call, call
        try:
            yield
        finally:
            self._call = outer

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if self._call == "" and self._has_features((args, kwargs)):
            self.faults.append(f"`{func.overloadpacket.__name__}` in TorchScript or compiled code")
        elif self._call and self._reads_values(func, args):
            self.faults.append(f"`{self._call}`, whose result's shape depends on the image")
        elif self._call and isinstance(result, Tensor) and _is_half(result):
            self.faults.append(f"`{self._call}` in {result.dtype}")
        return result

    def _has_features(self, values: object) -> bool:
        return any(id(each) in self._features for each in tree_leaves(values))

    def _reads_values(self, func: Any, args: Sequence[Any]) -> bool:
        if func is torch.ops.aten.index.Tensor:  # constant indices have that tag too
            return self._has_features(args[1])
        return not _READING_VALUES.isdisjoint(func.tags)


def _is_half(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() < 4
