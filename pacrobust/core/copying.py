"""A private copy of a user's model, whatever it is wrapped in."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pacrobust.errors import InputError

M = TypeVar("M", bound=nn.Module)


def unwrapped(model: nn.Module) -> nn.Module:
    """Return the module inside `DataParallel`, `DistributedDataParallel` and `torch.compile`."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    inner = model._modules.get("_orig_mod") if isinstance(model._modules, dict) else None
    return model if inner is None else unwrapped(inner)


def private_copy(model: nn.Module) -> nn.Module:
    """Copy a model without its wrappers: a compiled graph has no second derivative."""
    memo: dict[int, Any] = {}
    try:
        with torch.no_grad(), _Detaching():
            for module in reversed(list(model.modules())):
                if (inner := unwrapped(module)) is not module:
                    memo[id(module)] = copy.deepcopy(inner, memo)
                elif hasattr(forward := vars(module).get("forward"), "_torchdynamo_orig_callable"):
                    memo[id(forward)] = _UNCOMPILED
            clone = copy.deepcopy(model, memo)
    except (TypeError, RuntimeError, copy.Error) as error:
        raise InputError(
            f"The model cannot be copied, and pacrobust measures only copies: {error}\n"
            "Keep files, locks and loggers out of the module's attributes."
        ) from error
    for module in model.modules():
        if id(vars(module).get("forward")) in memo and memo[id(module.forward)] is _UNCOMPILED:
            memo[id(module)].forward = copy.deepcopy(inspect.unwrap(module.forward), memo)
    return restore_leaves(clone, model)


def restore_leaves(clone: M, original: nn.Module) -> M:
    """Mend a copy's scripted parts, whose weights are frozen or still lead to the original's."""
    if any(isinstance(module, torch.jit.ScriptModule) for module in clone.modules()):
        for ours, theirs in zip(clone.parameters(), original.parameters(), strict=True):
            ours.detach_().requires_grad_(theirs.requires_grad)
    return clone


@contextlib.contextmanager
def untouched(model: nn.Module) -> Iterator[None]:
    """Stop a copy that would call into the original, as a closure over the original does."""
    originals = {id(module) for module in model.modules()}

    def refuse(module: nn.Module, _inputs: object) -> None:
        if id(module) in originals:
            raise InputError(
                f"A copy of the model still calls the original's {type(module).__name__}, through "
                "a lambda or a closure. Hold its layers as attributes, and call them in forward."
            )

    with nn.modules.module.register_module_forward_pre_hook(refuse):
        yield


_UNCOMPILED = object()


class _Detaching(TorchFunctionMode):
    """Lets `deepcopy` pass the computed tensors that weight_norm and pruning keep in a module."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is Tensor.__deepcopy__ and (not args[0].is_leaf or args[0].is_inference()):
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))
