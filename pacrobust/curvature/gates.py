"""Holding each ReLU open or shut as it is at the probed weights, so that the loss is smooth."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pacrobust.curvature.rules import as_relu

_SMOOTH = frozenset(
    """AccumulateGrad AdaptiveAvgPool2D Add Addcmul Addmm Alias AsStrided AvgPool2D Baddbmm Bmm
    Cat Clone ConstantPadNd Convolution CudnnBatchNorm Div Embedding Erf Exp Expand
    Gather Gelu Index IndexSelect Log Log1P LogSigmoid LogSoftmax Logsumexp MaskedFill Mean Mish Mm
    MseLoss Mul Mv NativeBatchNorm NativeDropout NativeGroupNorm NativeLayerNorm Neg NllLoss
    Permute Pow Repeat ReshapeAlias Roll Rsqrt Rsub SafeSoftmax Scatter Select Sigmoid Silu Slice
    Softmax Softplus Split SplitWithSizes Sqrt Squeeze Stack Sub Sum T Tanh Transpose Unbind
    UnsafeView Unsqueeze Var View""".split()  # noqa: SIM905
)


@attrs.frozen(eq=False)
class Gate:
    """Which units pass, at one bit each and in the order in which they lie in memory."""

    bits: Tensor
    shape: torch.Size
    stride: tuple[int, ...]

    @classmethod
    def of(cls, passing: Tensor) -> "Gate":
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


class Gates(TorchFunctionMode):
    """Notes the choices of ReLU and `amax` in its first forward pass, and repeats them in others.

    Attributes:
        size: The bytes that it holds.
        leaked: Whether the first pass took a value out of the graph, as `detach` and comparisons
            do. Differences would see that value move, and derivatives do not.
    """

    def __init__(self) -> None:
        super().__init__()
        self._gates: list[Gate] = []
        self._passes = self._position = self.size = 0
        self.leaked = False

    def __enter__(self) -> "Gates":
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
            self._gates.append(Gate.of(choose()))
            self.size += math.ceil(values.numel() / 8)
        self._position += 1
        gate = self._gates[self._position - 1] if self._position <= len(self._gates) else None
        if gate is None or gate.shape != values.shape:
            raise RuntimeError("The model takes another path when its weights move.")
        return gate.mask(values.dtype)


def _leaks(func: Callable[..., Any], args: Sequence[Any], result: object) -> bool:
    name = getattr(func, "__name__", "")
    if name.startswith("new_") or name.endswith("_like") or name in ("to", "type_as", "expand_as"):
        return False  # these read a shape or a type
    parts = result if isinstance(result, tuple) else (result,)
    left = any(not p.requires_grad if isinstance(p, Tensor) else type(p) is float for p in parts)
    return left and any(isinstance(each, Tensor) and each.requires_grad for each in args)


def is_smooth(loss: Tensor) -> bool:
    """Say whether every operation behind a loss is one that is known to have no kink."""
    waiting, seen = [loss.grad_fn], set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            if type(node).__name__.partition("Backward")[0] not in _SMOOTH:
                return False
            seen.add(node)
            waiting += [parent for parent, _ in node.next_functions]
    return True
