"""The node for each of torch's functions. A rule takes the call, and then its arguments."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor

import pacrobust as pr
from pacrobust_builtin.bounds import arithmetic, routes
from pacrobust_builtin.bounds.nodes import (
    Convolution,
    Linear,
    LogSoftmax,
    Node,
    Relu,
    Reshape,
    Route,
    Scale,
    Unknown,
)
from pacrobust_builtin.recording import Call

Step: TypeAlias = Call[Node]


def refusal(what: str) -> pr.InputError:
    """Return the error for a network that uses an operation without a rule."""
    return pr.InputError(
        f"This network uses {what}, for which there are no bounds. They cover linear and "
        "convolutional layers, batch norm, ReLU, average pooling, skip connections, reshaping and "
        "arithmetic with constants. Change the model, or use `smoothing`, which takes any."
    )


def node_for(call: Step) -> Node | None:
    """Return the node of a call's result, or `None` if that does not depend on the images."""
    is_of_constant = bool(call.args) and isinstance(call.args[0], Tensor)
    if (call.name in _LIKE_FEATURES and is_of_constant) or (
        call.name in _CONSTANTS and call.inputs == tuple(call.args[:1])
    ):
        return None
    results = call.result if isinstance(call.result, tuple | list) else [call.result]
    if not results or not all(isinstance(each, Tensor) for each in results):
        raise refusal(f"`{call.name}`, which takes a value out of a tensor")
    name, count = f"`{call.name}`", len(call.features[0]) if call.features[0].dim() else 0
    if unknown := [each for each in call.inputs if isinstance(each, Unknown)]:
        return unknown[0]
    if call.name not in _RULES or not isinstance(call.result, Tensor):
        return Unknown(call.inputs, torch.Size(), name)
    if call.result.shape[:1] != (count,):
        return Unknown(call.inputs, torch.Size(), f"{name} {arithmetic.ACROSS}")
    node = _RULES[call.name](call, *call.args, **call.options)
    return Unknown(call.inputs, torch.Size(), f"{name} {node}") if isinstance(node, str) else node


def _linear(call: Step, input: Any, weight: Any, bias: Any = None) -> Node | str:
    if call.inputs != (input,) or weight.dim() != 2 or not input.shape:
        return "of anything but features and a constant matrix"
    return Linear(call.inputs, call.result.shape[1:], weight, bias)


def _matmul(call: Step, input: Any, other: Any) -> Node | str:
    return _linear(
        call, input, other.t() if isinstance(other, Tensor) and other.dim() < 3 else other
    )


def _convolution(
    call: Step,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Node | str:
    if call.inputs != (input,) or call.result.dim() != weight.dim():
        return "of anything but a batch of features and constant weights"
    axes = weight.dim() - 2
    dilation, padding = _each(dilation, axes), 0 if padding == "valid" else padding
    if padding == "same":
        totals = [step * (side - 1) for step, side in zip(dilation, weight.shape[2:], strict=True)]
        padding, extra = [total // 2 for total in totals], [total % 2 for total in totals]
        if any(extra):
            sides = [side + more for side, more in zip(input.shape[1:], extra, strict=True)]
            after = [width for more in reversed(extra) for width in (0, more)]
            input = Route((input,), torch.Size([input.shape[0], *sides]), lambda x: F.pad(x, after))
    geometry = _each(stride, axes), _each(padding, axes), dilation, groups
    return Convolution((input,), call.result.shape[1:], weight, bias, *geometry)


def _each(value: int | Sequence[int], axes: int) -> tuple[int, ...]:
    values = (value,) if isinstance(value, int) else tuple(value)
    return values * (axes // len(values))


def _batch_norm(
    call: Step,
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *_: object,
) -> Node | str:
    """In training mode, the statistics of the recorded batch become the constants."""
    if call.inputs != (input,) or call.function is torch.batch_norm:
        return "other than as `torch.nn.functional` has it"
    mean, variance = running_mean, running_var
    if training:
        features = call.features[0].to(torch.promote_types(call.features[0].dtype, torch.float32))
        variance, mean = torch.var_mean(features, [0, *range(2, features.dim())], correction=0)
    factor = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * factor
    by_channel = (-1, *[1] * (len(input.shape) - 1))
    return Scale(call.inputs, input.shape, factor.view(by_channel), shift.view(by_channel))


def _relu(call: Step, *_: object, **__: object) -> Node:
    return Relu(call.inputs, call.result.shape[1:])


def _clamp(call: Step, input: Any, min: Any = None, max: Any = None) -> Node | str:
    is_relu = isinstance(min, int | float) and min == 0 and max is None
    return _relu(call) if is_relu else "other than as a ReLU"


def _reshape(call: Step, *_: object, **__: object) -> Node | str:
    source, shape = call.inputs[0], call.result.shape[1:]
    if call.result.dtype != call.features[0].dtype:
        return "as another type"
    return source if shape == source.shape else Reshape((source,), shape)


def _copy(call: Step, *_: object, **__: object) -> Node | str:
    is_wide = call.result.dtype in (torch.float32, torch.float64, call.features[0].dtype)
    return call.inputs[0] if is_wide else f"with the type {call.result.dtype}"


def _dropout(
    call: Step, input: Any, p: float = 0.5, training: bool = True, **_: object
) -> Node | str:
    return "in training mode" if training and p else call.inputs[0]


def _log_softmax(
    call: Step, input: Any, dim: int | None = None, *_: object, **__: object
) -> Node | str:
    is_by_class = len(input.shape) == 1 and dim in (None, 1, -1)
    return LogSoftmax(call.inputs, input.shape) if is_by_class else "of anything but logits"


_CONSTANTS = {
    "zeros_like",
    "ones_like",
    "full_like",
    "new_zeros",
    "new_ones",
    "new_full",
    "new_tensor",
}
_LIKE_FEATURES = {"to", "type_as", "expand_as", "view_as", "reshape_as"}  # as in `mean.to(x)`
_GROUPS: dict[Callable[..., Node | str | None], str] = {
    _linear: "linear",
    _matmul: "matmul mm",
    _convolution: "conv1d conv2d conv3d",
    _batch_norm: "batch_norm",
    _relu: "relu",
    _clamp: "clamp clamp_min clip",
    _reshape: "view reshape flatten unflatten squeeze unsqueeze view_as reshape_as",
    _copy: "contiguous clone detach to type float double type_as cpu cuda",
    _dropout: "dropout dropout1d dropout2d dropout3d",
    _log_softmax: "log_softmax",
}
_RULES = {name: rule for rule, names in _GROUPS.items() for name in names.split()}
_RULES |= arithmetic.RULES | routes.RULES
