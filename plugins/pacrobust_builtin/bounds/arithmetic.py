"""Rules for sums of features, and for arithmetic with constants."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pacrobust_builtin.bounds.nodes import Node, Route, Scale, Sum
from pacrobust_builtin.recording import Call

ACROSS = "across the images of a batch"


def _scaled(call: Call[Node], node: Node, factor: Any = 1, shift: Any = 0) -> Node | str:
    """Return factor·node + shift in the result's shape."""
    shape = call.result.shape[1:]
    factor, shift = for_one_image(call, factor), for_one_image(call, shift)
    if factor is None or shift is None:
        return "with random numbers or a result of compiled code"
    if len(node.shape) != len(shape):
        return ACROSS
    return Scale((_broadcast(node, shape),), shape, factor, shift)


def for_one_image(call: Call[Node], constant: Any) -> Tensor | None:
    """Return a constant without the batch's axis, or `None` if it varies along that."""
    result: Tensor = call.result
    if not isinstance(constant, Tensor):
        return result.new_full((), constant, dtype=torch.float64)
    values = constant.to(result.device)
    if values.dim() < result.dim():
        return values
    is_even = len(values) == 1 or bool((values == values[:1]).all())
    return values[0] if is_even else None


def _broadcast(node: Node, shape: torch.Size) -> Node:
    return node if node.shape == shape else Route((node,), shape, lambda x: x.expand(-1, *shape))


def _add(call: Call[Node], input: Any, other: Any, *, alpha: float = 1) -> Node | str:
    if not isinstance(other, Node):
        return _scaled(call, input, shift=other if alpha == 1 else alpha * other)
    if not isinstance(input, Node):
        return _scaled(call, other, alpha, input)
    shape = call.result.shape[1:]
    if not len(input.shape) == len(other.shape) == len(shape):
        return ACROSS
    second = _broadcast(other, shape) if alpha == 1 else _scaled(call, other, alpha)
    return second if isinstance(second, str) else Sum((_broadcast(input, shape), second), shape)


def _sub(call: Call[Node], input: Any, other: Any, *, alpha: float = 1) -> Node | str:
    return _add(call, input, other, alpha=-alpha)


def _rsub(call: Call[Node], input: Any, other: Any, *, alpha: float = 1) -> Node | str:
    return _add(call, other, input, alpha=-alpha)


def _mul(call: Call[Node], input: Any, other: Any) -> Node | str:
    if len(call.inputs) > 1:
        return "of two tensors that both depend on the image"
    return _scaled(call, call.inputs[0], other if isinstance(input, Node) else input)


def _div(call: Call[Node], input: Any, other: Any, *, rounding_mode: Any = None) -> Node | str:
    if isinstance(other, Node):
        return "by a tensor that depends on the image"
    return "with rounding" if rounding_mode else _scaled(call, input, 1 / other)


RULES: dict[str, Callable[..., Node | str | None]] = {
    **dict.fromkeys(("add", "radd", "iadd"), _add),
    **dict.fromkeys(("sub", "isub", "subtract"), _sub),
    **dict.fromkeys(("mul", "rmul", "imul", "multiply"), _mul),
    **dict.fromkeys(("div", "truediv", "itruediv", "idiv", "divide", "true_divide"), _div),
    "rsub": _rsub,
    "neg": lambda call, input: _scaled(call, input, -1),
}
