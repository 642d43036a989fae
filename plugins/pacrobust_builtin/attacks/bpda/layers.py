"""Hooks that carry a gradient across the submodules that cut it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.bpda.operations import StraightThrough, through


def named_layers(model: nn.Module, names: Sequence[str]) -> dict[nn.Module, str]:
    """Find submodules by their author's names, below whatever the engine wraps the model in."""
    layers, found = dict(model.named_modules(remove_duplicate=False)), {}
    for name in names:
        paths = [path for path in layers if name and f".{path}".endswith(f".{name}")]
        if not paths:
            raise pr.InputError(
                f"bpda's `through` names '{name}', which is no submodule. Write it as the model's "
                "named_modules() does, such as 'preprocess' or 'features.0'."
            )
        layer = layers[min(paths, key=lambda path: path.count("."))]
        if isinstance(layer, torch.jit.ScriptModule):
            raise pr.InputError(f"bpda cannot pass through '{name}'. Leave it unscripted.")
        found[layer] = name
    return found


@attrs.define(eq=False)
class Bridges:
    """Mends a model's backward pass, for as long as `laid` lasts.

    They are hooks, and no wrapper, so that they also act where a backward pass runs the model
    again, as `eot` and micro-batches do.

    Attributes:
        named: The submodules to pass straight through, whatever their own gradient.
        inline: Also join a submodule's input that has no gradient to its caller's input.
    """

    named: Mapping[nn.Module, str]
    inline: bool = False
    _bridged: bool = False
    _operations: StraightThrough = attrs.Factory(StraightThrough)
    _mode: contextlib.ExitStack = attrs.Factory(contextlib.ExitStack)
    _inputs: list[Tensor | None] = attrs.Factory(list)

    @property
    def replaced(self) -> bool:
        """Whether any gradient has been changed."""
        return self._bridged or self._operations.replaced

    @contextlib.contextmanager
    def laid(self, model: nn.Module) -> Iterator[None]:
        """Hook every layer that takes hooks."""
        with contextlib.ExitStack() as hooks:
            hooks.callback(self._mode.close)  # no hook runs on a KeyboardInterrupt
            for layer in model.modules():
                if not isinstance(layer, torch.jit.ScriptModule):
                    hooks.enter_context(layer.register_forward_pre_hook(self._enter, prepend=True))
                    hooks.enter_context(layer.register_forward_hook(self._leave, always_call=True))
            yield

    def _enter(self, layer: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        given = args[0] if args and _is_float(args[0]) and torch.is_grad_enabled() else None
        outer = next((each for each in reversed(self._inputs) if each is not None), None)
        if not self._inputs and torch.is_grad_enabled():
            self._mode.enter_context(self._operations)
        self._inputs.append(None)
        if given is None:
            return None
        if self.inline and not given.requires_grad and outer is not None and _fits(given, outer):
            given, self._bridged = through(given, outer.reshape(given.shape)), True
        if not given.requires_grad:
            return None
        self._inputs[-1] = given
        return (given.detach().clone() if layer in self.named else given, *args[1:])

    def _leave(self, layer: nn.Module, _args: object, output: Any) -> Any:
        given, name = self._inputs.pop(), self.named.get(layer)
        if not self._inputs:
            self._mode.close()
        if given is None or output is None:
            return None
        same = _is_float(output) and output.shape == given.shape
        if name is not None and not same:
            raise pr.InputError(
                f"bpda cannot pass straight through '{name}': it does not return a float tensor "
                f"of its input's shape, {tuple(given.shape)}. Name a submodule that does."
            )
        if name is None and (not same or output.requires_grad):
            return None
        self._bridged = True
        return through(output, given)


def _is_float(value: object) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _fits(given: Tensor, outer: Tensor) -> bool:
    """Say whether one is the other's shape, or that shape flattened."""
    return given.shape == outer.shape or (outer.dim() > 2 and given.shape == outer.flatten(1).shape)
