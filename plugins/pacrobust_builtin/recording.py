"""One forward pass as a graph: every torch call that depends on the images becomes a node."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

import attrs
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pacrobust_builtin.unrecorded import Watch

_ACCESSORS = ("__get__", "__set__")
_METADATA = {
    *("shape", "size", "dim", "ndim", "ndimension", "len", "numel", "nelement", "stride"),
    *("dtype", "device", "layout", "is_cuda", "is_cpu", "is_mps", "is_nested", "is_sparse"),
    *("requires_grad", "is_contiguous", "is_floating_point", "is_leaf", "get_device"),
}


class _Linked(Protocol):
    @property
    def inputs(self) -> tuple[Self, ...]: ...


N = TypeVar("N", bound=_Linked)


@attrs.frozen(eq=False)
class Call(Generic[N]):
    """A call of one of torch's functions.

    Attributes:
        name: The function's, without underscores around it.
        args: Its arguments, with a node for each tensor that depends on the images.
        options: Its keyword arguments, likewise.
        inputs: Those nodes.
        features: The tensors that they stand for.
    """

    name: str
    function: Callable[..., Any]
    args: Sequence[Any]
    options: dict[str, Any]
    inputs: tuple[N, ...]
    features: tuple[Tensor, ...]
    result: Any


def record(
    model: nn.Module,
    images: Tensor,
    first: N,
    rule: Callable[[Call[N]], N | None],
    refusal: Callable[[str], Exception],
    *,
    strict: bool = False,
) -> tuple[list[N], Tensor]:
    """Run a model, and return the nodes that lead to its logits, in order, and the logits.

    `first` stands for the images, and `rule` makes the node of each call's result. If `strict`,
    it also refuses what could make the graph wrong for other images.
    """
    grad, recorder = torch.is_grad_enabled(), _Recorder(rule, refusal)
    watch = recorder.watch if strict else contextlib.nullcontext()
    with torch.inference_mode(False), torch.set_grad_enabled(grad):
        # An inference tensor has no version, and a model may change its input in place.
        recorder.enter(images := images.clone(), first)
        with watch, recorder:
            logits = model(images)
    if recorder.watch.faults:
        raise refusal(recorder.watch.faults[0])
    if id(logits) not in recorder.known:
        raise refusal("an operation that cannot be followed, such as a TorchScript module")
    return leading_to(recorder.node_of(logits), list(recorder.order)), logits


def leading_to(last: N, nodes: Sequence[N]) -> list[N]:
    """Return those of the ordered nodes that `last` depends on, and itself."""
    needed = {last}
    for node in reversed(nodes):
        needed.update(node.inputs if node in needed else ())
    return [node for node in nodes if node in needed]


class _Recorder(TorchFunctionMode, Generic[N]):
    def __init__(
        self, rule: Callable[[Call[N]], N | None], refusal: Callable[[str], Exception]
    ) -> None:
        super().__init__()
        self._rule, self._refusal = rule, refusal
        # The tensor is kept so that no other gets its id.
        self.known: dict[int, tuple[N, int, Tensor]] = {}
        self.order: dict[N, None] = {}
        self.watch = Watch(self.known)

    def enter(self, tensor: Tensor, node: N) -> None:
        if tensor.is_inference():
            raise self._refusal("`inference_mode` in its forward pass")
        self.known[id(tensor)] = node, tensor._version, tensor
        self._append(node)

    def _append(self, node: N) -> None:
        """A rule may have made several nodes."""
        if node not in self.order:
            for each in node.inputs:
                self._append(each)
            self.order[node] = None

    def node_of(self, tensor: Tensor) -> N:
        node, version, _ = self.known[id(tensor)]
        if tensor._version != version:
            raise self._refusal("a tensor that was changed in place through a view of it")
        return node

    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        spelling = func.__self__.__name__ if func.__name__ in _ACCESSORS else func.__name__
        name, features = spelling.strip("_"), list[Tensor]()
        if name in _METADATA:
            with self.watch.during(None):
                return func(*args, **kwargs)
        if name == "data" and len(args) == 1:  # unlike `.data`, this shares the version
            name, func = "detach", Tensor.detach
        marked = [self._marked(each, features) for each in args]
        options = {key: self._marked(each, features) for key, each in kwargs.items()}
        if not features:
            return func(*args, **kwargs)
        if name == "setitem" or kwargs.get("out") is not None:
            raise self._refusal("an assignment to part of a tensor")
        if spelling == f"{name}_" and isinstance(marked[0], Tensor):  # a constant is overwritten
            marked[0] = marked[0].clone()
        inputs = tuple(self.node_of(each) for each in features)
        with self.watch.during(name):
            result = func(*args, **kwargs)
        with self.watch.during(None):
            node = self._rule(Call(name, func, marked, options, inputs, tuple(features), result))
        for each in result if isinstance(result, tuple | list) else [result]:
            if node is not None and isinstance(each, Tensor):
                self.enter(each, node)
        return result

    def _marked(self, value: Any, features: list[Tensor]) -> Any:
        if type(value) in (list, tuple):
            return type(value)(self._marked(each, features) for each in value)
        if id(value) not in self.known:
            return value
        features.append(value)
        return self.node_of(value)
