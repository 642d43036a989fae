"""Rules for linear maps without weights. Each must leave the batch's axis alone."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pacrobust_builtin.bounds.arithmetic import ACROSS, for_one_image
from pacrobust_builtin.bounds.nodes import Node, Route, Scale
from pacrobust_builtin.recording import Call


def _route(call: Call[Node], *_: object, **__: object) -> Node | str:
    """Repeat the call on other features."""
    function, rest, options = call.function, call.args[1:], call.options
    if len(call.inputs) > 1 or not call.args or call.args[0] is not call.inputs[0]:
        return "with features anywhere but in its first positional argument"
    if function.__name__ == f"{call.name}_":
        return "in place"
    return Route(call.inputs, call.result.shape[1:], lambda x: function(x, *rest, **options))


def _moves_batch(node: Node, axes: int | Sequence[int] | None) -> bool:
    listed = [axes] if isinstance(axes, int) else axes
    return not listed or any(axis % (len(node.shape) + 1) == 0 for axis in listed)


def _reduce(call: Call[Node], input: Node, dim: Any = None, *_: object, **more: Any) -> Node | str:
    if more.get("dtype"):
        return "with a type"
    return ACROSS if _moves_batch(input, more.get("axis", dim)) else _route(call)


def _along(call: Call[Node], input: Node, dim: int, *_: object, **__: object) -> Node | str:
    return ACROSS if not isinstance(input, Node) or _moves_batch(input, dim) else _route(call)


def _transpose(call: Call[Node], input: Node, dim0: int, dim1: int) -> Node | str:
    return ACROSS if _moves_batch(input, (dim0, dim1)) else _route(call)


def _permute(call: Call[Node], input: Node, *order: Any, dims: Any = None) -> Node | str:
    first = (dims or (order if isinstance(order[0], int) else order[0]))[0]
    return _route(call) if _moves_batch(input, first) else ACROSS


def _pad(
    call: Call[Node], input: Node, pad: Sequence[int], mode: str = "constant", value: Any = None
) -> Node | str:
    if value:
        return "with a value other than 0"
    return ACROSS if any(pad[2 * len(input.shape) :]) else _route(call)


def _interpolate(call: Call[Node], *_: object, mode: str = "nearest", **__: object) -> Node | str:
    return f"in the mode {mode}" if "cubic" in mode or mode == "lanczos" else _route(call)


def _tile(call: Call[Node], input: Node, *_: object, **__: object) -> Node | str:
    shape = call.result.shape[1:]
    if call.inputs != (input,) or len(shape) != len(input.shape):
        return ACROSS
    counts = [1, *(new // old for new, old in zip(shape, input.shape, strict=True))]
    return Route(call.inputs, shape, lambda x: x.repeat(counts))


def _index(call: Call[Node], input: Any, index: Any) -> Node | str:
    if call.inputs != (input,):
        return "at positions that depend on the image"
    first, *rest = index if isinstance(index, tuple) else (index,)
    used = sum(each is not None for each in rest)
    is_whole = first is Ellipsis and used <= len(input.shape)
    is_whole |= isinstance(first, slice) and first == slice(None)
    lists = sum(not isinstance(each, slice | None | type(Ellipsis)) for each in rest)
    is_plain = lists <= 1 or not any(isinstance(each, Tensor | Sequence) for each in rest)
    return _route(call) if is_whole and is_plain else ACROSS


def _cat(call: Call[Node], tensors: Sequence[Any], dim: int = 0, **more: int) -> Node | str:
    """Join features, with zeros where a constant goes, and then add the constants."""
    dim, shape = more.get("axis", dim), call.result.shape[1:]
    if _moves_batch(call.inputs[0], dim):
        return ACROSS
    shapes = [None if isinstance(each, Node) else each.shape[1:] for each in tensors]

    def join(*features: Tensor) -> Tensor:
        given, first = iter(features), features[0]
        parts = [next(given) if s is None else first.new_zeros(len(first), *s) for s in shapes]
        return torch.cat(parts, dim)

    joined = Route(call.inputs, shape, join)
    if len(call.inputs) == len(tensors):
        return joined
    zeros = (torch.zeros_like(each) for each in call.features)
    constants = torch.cat([next(zeros) if isinstance(t, Node) else t for t in tensors], dim)
    shift = for_one_image(call, constants)
    return ACROSS if shift is None else Scale((joined,), shape, shift.new_ones(()), shift)


RULES: dict[str, Callable[..., Node | str | None]] = {
    **{f"{kind}avg_pool{axes}d": _route for kind in ("", "adaptive_") for axes in (1, 2, 3)},
    **dict.fromkeys(("cat", "concat", "concatenate"), _cat),
    **dict.fromkeys(("expand", "repeat", "tile"), _tile),
    **dict.fromkeys(("narrow", "select", "index_select"), _along),
    "mean": _reduce,
    "sum": _reduce,
    "transpose": _transpose,
    "permute": _permute,
    "pad": _pad,
    "interpolate": _interpolate,
    "getitem": _index,
}
