"""Rounding, signs and integer casts that keep their values and pass their gradient on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

_STAIRS = {"round", "floor", "ceil", "trunc", "fix", "sign", "sgn"}
_IN_PLACE_STAIRS = {f"{name}_" for name in _STAIRS}
_REMAINDERS = {"remainder", "fmod", "__mod__"}  # x − x % step is a floor
_QUOTIENTS = {"floor_divide", "__floordiv__"}
_EXPORTS = {"numpy", "__array__"}
_CASTS = {"to", "type", "type_as", "byte", "char", "short", "int", "long"}
_CASTS |= {"half", "bfloat16", "float", "double"}
_SHIFTS = {"__lshift__": 2.0, "__rshift__": 0.5}
_SMOOTH = {"add", "sub", "mul", "div", "true_divide", "neg", "__rsub__", "clamp", "clip"}
_SMOOTH |= {"view", "reshape", "flatten", "permute", "transpose", "contiguous", "clone", "cpu"}
_SMOOTH |= {"squeeze", "unsqueeze"}


def through(value: Tensor, stand_in: Tensor) -> Tensor:
    """Return `value` exactly, with the gradient of `stand_in`."""
    return value.detach() + (stand_in - stand_in.detach()).to(value)


class StraightThrough(TorchFunctionMode):
    """Treats each step function as the identity in the backward pass.

    An integer tensor cannot carry a gradient, so it is shadowed by a float one that does, until
    arithmetic or a cast makes it a float again.

    Attributes:
        replaced: Whether it has changed any gradient.
    """

    def __init__(self) -> None:
        super().__init__()
        self.replaced = False
        self._shadows = WeakIdKeyDictionary()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _EXPORTS:
            return func(args[0].detach(), *args[1:], **kwargs)
        if not torch.is_grad_enabled() or not any(map(self._is_tracked, args)):
            return func(*args, **kwargs)
        if name in _IN_PLACE_STAIRS and args[0].requires_grad:
            func(args[0].detach(), *args[1:], **kwargs)
            self.replaced = True
            return args[0]
        value = func(*args, **kwargs)
        stand_in = self._stand_in(name, func, args, kwargs, value)
        if stand_in is None:
            return value
        if not value.is_floating_point():
            self._shadows[value] = stand_in
            return value
        self.replaced = True
        return through(value, stand_in)

    def _is_tracked(self, value: object) -> bool:
        return isinstance(value, Tensor) and (value.requires_grad or value in self._shadows)

    def _stand_in(
        self,
        name: str,
        func: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        value: object,
    ) -> Any:
        """Return the smooth tensor whose gradient the value should have, or `None` for its own."""
        if not isinstance(value, Tensor) or value.dtype == torch.bool:
            return None
        smooth = [self._shadows.get(x, x) if isinstance(x, Tensor) else x for x in args]
        first, shadowed = smooth[0], any(a is not b for a, b in zip(args, smooth, strict=True))
        if name in _STAIRS or (name in _CASTS and not value.requires_grad):
            return first if self._is_tracked(args[0]) else None
        if name in _REMAINDERS:
            return 0 * first if self._is_tracked(args[0]) else None
        if len(args) > 1 and (name in _QUOTIENTS or kwargs.get("rounding_mode")):
            return first / smooth[1]
        if shadowed and name in _SHIFTS:
            return first * _SHIFTS[name] ** smooth[1]
        if name == "__getitem__":  # an integer index stays one
            return None if first is args[0] else func(first, *args[1:])
        return func(*smooth, **kwargs) if shadowed and name in _SMOOTH else None
