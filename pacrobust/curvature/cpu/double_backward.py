"""A faster double backward for convolution, batch norm and ReLU.

torch differentiates a convolution's weight gradient as a convolution over the batch axis, builds
batch norm's second derivative from some thirty passes over the features, and adds a tensor of
zeros for each ReLU. These rules give the same products. Every other operation is left to torch.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function
from torch.overrides import TorchFunctionMode

from pacrobust.curvature.graph import no_checkpointing
from pacrobust.curvature.relu_masks import as_relu

_aten = torch.ops.aten

Gradients = tuple[Tensor | None, ...]


@contextlib.contextmanager
def fast_double_backward() -> Iterator[None]:
    """Record a forward pass for Hessian-vector products only: its weight gradients are dummies.

    It raises a `RuntimeError` on a loss that takes derivatives itself, or that checkpoints.
    """
    with _Rules(), no_checkpointing():
        yield


class _Rules(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs, result = kwargs or {}, None
        if func in (torch.autograd.grad, torch.autograd.backward, Tensor.backward):
            raise RuntimeError("The loss needs third derivatives.")
        if func is torch.conv2d:
            result = _convolve(*args, **kwargs)
        elif func is F.batch_norm:
            result = _normalize(*args, **kwargs)
        elif (in_place := as_relu(func, args, kwargs)) is not None:
            result = _Relu.apply(args[0], in_place)
        return func(*args, **kwargs) if result is None else result


def _convolve(
    input: Tensor,  # noqa: A002
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    if isinstance(padding, str) or input.dim() != 4 or not _is_plain(input, weight):
        return None
    pairs = ([size] * 2 if isinstance(size, int) else size for size in (stride, padding, dilation))
    output = _Convolution.apply(input, weight, (*pairs, False, (0, 0), groups))
    return output if bias is None else output + bias[:, None, None]


def _normalize(
    input: Tensor,  # noqa: A002
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if not training or running_mean is not None or weight is None or bias is None:
        return None
    if input.numel() <= len(weight) or not _is_plain(input, weight):
        return None
    return _BatchNorm.apply(input, weight, bias, eps)


def _is_plain(features: Tensor, weight: Tensor) -> bool:
    return features.dtype == weight.dtype and not torch.is_autocast_enabled(features.device.type)


def _like(tensor: Tensor, model: Tensor) -> Tensor:
    """Give a tensor another's layout. A pass over two layouts at once is many times slower."""
    return tensor if tensor.stride() == model.stride() else torch.empty_like(model).copy_(tensor)


class _Relu(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, in_place: bool) -> Tensor:
        if in_place:
            ctx.mark_dirty(features)
        output = features.relu_() if in_place else features.relu()
        ctx.save_for_backward(output)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        return _aten.threshold_backward(gradient, ctx.saved_tensors[0].detach(), 0), None


def _convolution_gradients(
    gradient: Tensor, features: Tensor, weight: Tensor, geometry: Any, wanted: Sequence[bool]
) -> Gradients:
    if not any(wanted):
        return None, None
    found = _aten.convolution_backward(
        gradient, features, weight, None, *geometry, (*wanted, False)
    )
    return tuple(part if asked else None for part, asked in zip(found[:2], wanted, strict=True))


class _Convolution(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, geometry: Any) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.geometry = geometry
        return torch.convolution(features, weight, None, *geometry)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        first = torch.is_grad_enabled()
        rule = _ConvolutionGradient.apply if first else _convolution_gradients
        features, weight = ctx.saved_tensors
        return *rule(gradient, features, weight, ctx.geometry, ctx.needs_input_grad[:2]), None


class _ConvolutionGradient(Function):
    @staticmethod
    def forward(
        ctx: Any, gradient: Tensor, features: Tensor, weight: Tensor, geometry: Any, wanted: Any
    ) -> Gradients:
        ctx.save_for_backward(gradient, features, weight)
        ctx.set_materialize_grads(False)
        ctx.geometry = geometry
        # Nothing reads the value of a parameter's own gradient. A computed weight's is read.
        unread = wanted[1] and weight.is_leaf
        for_features, for_weight = _convolution_gradients(
            gradient, features, weight, geometry, (wanted[0], wanted[1] and not unread)
        )
        return for_features, weight.new_zeros(()).expand_as(weight) if unread else for_weight

    @staticmethod
    def backward(ctx: Any, d_features: Tensor | None, d_weight: Tensor | None) -> Gradients:
        gradient, features, weight = ctx.saved_tensors
        terms = []
        if d_features is not None:
            d_features = _like(d_features, features)
            terms.append(torch.convolution(d_features, weight, None, *ctx.geometry))
        if d_weight is not None:
            d_weight = _like(d_weight, weight)
            terms.append(torch.convolution(features, d_weight, None, *ctx.geometry))
        crossed = _convolution_gradients(
            gradient,
            features if d_features is None else d_features,
            weight if d_weight is None else d_weight,
            ctx.geometry,
            (
                d_weight is not None and ctx.needs_input_grad[1],
                d_features is not None and ctx.needs_input_grad[2],
            ),
        )
        if len(terms) == 2:
            terms[0] += terms[1]
        return terms[0] if terms else None, *crossed, None, None


def _norm_gradients(
    gradient: Tensor, features: Tensor, weight: Tensor, mean: Tensor, scale: Tensor, whole: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradient for the features if `whole`, Σ gradient·x̂, and Σ gradient."""
    return _aten.native_batch_norm_backward(  # type: ignore[no-any-return]
        gradient, features, weight, None, None, mean, scale, True, 0.0, (whole, True, True)
    )


class _BatchNorm(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        output, mean, scale = torch.native_batch_norm(
            features, weight, bias, None, None, True, 0.0, eps
        )
        ctx.save_for_backward(features, weight, mean, scale)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        gradient = _like(gradient, ctx.saved_tensors[0])
        if torch.is_grad_enabled():
            return *_BatchNormGradient.apply(gradient, *ctx.saved_tensors), None
        features, weight, mean, scale = ctx.saved_tensors
        return *_norm_gradients(gradient, features, weight, mean, scale, True), None


class _BatchNormGradient(Function):
    """With r = 1/σ and P(u) = u − mean(u) − x̂·mean(u·x̂), the gradients are γrP(g), Σg·x̂ and Σg.

    Their derivatives along (a, dγ, dβ) are, for g, γrP(a) + dγ·x̂ + dβ; for γ, r·Σa·P(g); and for x,
    (dγ·r − γr²·mean(a·x̂))·P(g) − γr²·mean(g·x̂)·P(a) − γr²·mean(a·P(g))·x̂.
    """

    @staticmethod
    def forward(
        ctx: Any, gradient: Tensor, features: Tensor, weight: Tensor, mean: Tensor, scale: Tensor
    ) -> Gradients:
        found = _norm_gradients(gradient, features, weight, mean, scale, True)
        count = features.numel() // len(weight)
        sums = (found[1] / count, found[2] / count)
        ctx.save_for_backward(gradient, features, weight, mean, scale, *sums)
        return found

    @staticmethod
    def backward(ctx: Any, a: Tensor, d_weight: Tensor, d_bias: Tensor) -> Gradients:
        g, x, weight, mean, scale, g_x, g_mean = ctx.saved_tensors
        a, count = _like(a, x), x.numel() // len(weight)
        a_x, a_mean = (s / count for s in _norm_gradients(a, x, weight, mean, scale, False)[1:])
        centred = _norm_gradients(a, g, weight, g_mean, torch.ones_like(scale), False)[1] / count
        a_pg, gain = centred - a_x * g_x, weight * scale

        def combine(constant: Tensor, of_normal: Tensor, *terms: tuple[Tensor, Tensor]) -> Tensor:
            """Return constant + of_normal·x̂ + Σ factor·tensor, with factors for each channel."""
            shape, of_x = (-1, *[1] * (x.dim() - 2)), of_normal * scale
            total = torch.empty_like(x)
            torch.addcmul((constant - of_x * mean).view(shape), x, of_x.view(shape), out=total)
            for factor, tensor in terms:
                total.addcmul_(tensor, factor.view(shape))
            return total

        slope = d_weight - gain * a_x
        of_g, of_a = scale * slope, -gain * scale * g_x
        for_x = combine(
            -of_g * g_mean - of_a * a_mean,
            -of_g * g_x - of_a * a_x - gain * scale * a_pg,
            (of_g, g),
            (of_a, a),
        )
        for_g = combine(d_bias - gain * a_mean, slope, (gain, a))
        return for_g, for_x, scale * a_pg * count, None, None
