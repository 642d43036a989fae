"""Freezing the ReLUs' activation pattern at the probed weights, so that the loss is smooth."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_RELUS = (F.relu, torch.relu, Tensor.relu)
_RELUS_IN_PLACE = (torch.relu_, Tensor.relu_)


def as_relu(func: object, args: Sequence[Any], kwargs: dict[str, Any]) -> bool | None:
    """Say whether a call of ReLU is in place. Any other call gives `None`."""
    if args and func in _RELUS:
        return bool(kwargs.get("inplace"))
    return True if args and func in _RELUS_IN_PLACE else None


@attrs.frozen(eq=False)
class BitMask:
    """A boolean tensor at one bit an element, in memory order."""

    bits: Tensor
    shape: torch.Size
    stride: tuple[int, ...]

    @classmethod
    def of(cls, passing: Tensor) -> "BitMask":
        """Pack a dense boolean tensor."""
        flat = passing.view(torch.uint8).as_strided((passing.numel(),), (1,))
        planes = F.pad(flat, (0, -len(flat) % 8)).view(8, -1)
        bits = planes[0].clone()
        for place in range(1, 8):
            bits.add_(planes[place], alpha=1 << place)
        return cls(bits, passing.shape, passing.stride())

    def mask(self, dtype: torch.dtype) -> Tensor:
        """Return ones where a unit passes, and zeros elsewhere."""
        places = 1 << torch.arange(8, dtype=torch.uint8, device=self.bits.device)
        planes = (self.bits & places[:, None]).clamp_(max=1)
        return planes.to(dtype).as_strided(self.shape, self.stride)


class FrozenRelus(TorchFunctionMode):
    """Records the masks of ReLU and `amax` in its first forward pass, and reuses them in others.

    Attributes:
        size: The bytes that it holds.
        leaked: Whether the first pass took a value out of the graph, as `detach` and comparisons
            do. Differences would see that value move, and derivatives do not.
    """

    def __init__(self) -> None:
        super().__init__()
        self._masks: list[BitMask] = []
        self._passes = self._position = self.size = 0
        self.leaked = False

    def __enter__(self) -> "FrozenRelus":
        self._passes, self._position = self._passes + 1, 0
        super().__enter__()  # type: ignore[no-untyped-call]
        return self

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if (in_place := as_relu(func, args, kwargs)) is not None:
            mask = self._next(args[0], lambda: args[0] > 0)
            return args[0].mul_(mask) if in_place else args[0] * mask
        if func in (torch.amax, Tensor.amax) and len(args) > 1:
            return self._largest(*args, **kwargs)
        result = func(*args, **kwargs)
        if self._passes == 1 and not self.leaked:
            self.leaked = _leaks(func, args, result)
        return result

    def _largest(self, values: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
        mask = self._next(values, lambda: values == values.amax(dim, keepdim=True))
        return values.masked_fill(mask == 0, 0).sum(dim, keepdim) / mask.sum(dim, keepdim)

    def _next(self, values: Tensor, choose: Callable[[], Tensor]) -> Tensor:
        if self._passes == 1:
            self._masks.append(BitMask.of(choose()))
            self.size += math.ceil(values.numel() / 8)
        self._position += 1
        saved = self._masks[self._position - 1] if self._position <= len(self._masks) else None
        if saved is None or saved.shape != values.shape:
            raise RuntimeError("The model takes another path when its weights move.")
        return saved.mask(values.dtype)


def _leaks(func: Callable[..., Any], args: Sequence[Any], result: object) -> bool:
    name = getattr(func, "__name__", "")
    if name.startswith("new_") or name.endswith("_like") or name in ("to", "type_as", "expand_as"):
        return False  # these read a shape or a type
    parts = result if isinstance(result, tuple) else (result,)
    left = any(not p.requires_grad if isinstance(p, Tensor) else type(p) is float for p in parts)
    return left and any(isinstance(each, Tensor) and each.requires_grad for each in args)
