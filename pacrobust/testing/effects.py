"""Noticing what a call changed that it should have left alone."""

import contextlib
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from pacrobust.testing.verdicts import FaultError


@attrs.frozen
class Watched:
    """Something that must not change: its name, how to read it, and what to do if it does."""

    name: str
    read: Callable[[], object]
    remedy: str


@contextlib.contextmanager
def unchanged(actor: str, *watched: Watched) -> Iterator[None]:
    """Fail if the block changes any of these by one bit."""
    before = [_clone(each.read()) for each in watched]
    yield
    faults = [
        f"{actor} changed {each.name}. {each.remedy}"
        for each, old in zip(watched, before, strict=True)
        if not same(old, each.read())
    ]
    if faults:
        raise FaultError("\n".join(faults))


def _clone(value: Any) -> Any:
    """Copy the tensors in nested lists and dictionaries."""
    if isinstance(value, Mapping):
        return {key: _clone(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_clone(item) for item in value]
    return value.detach().clone() if isinstance(value, Tensor) else value


def same(left: Any, right: Any) -> bool:
    """Say whether nested values are exactly equal. NaN equals itself."""
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, Tensor) and isinstance(right, Tensor):
        return left.shape == right.shape and (
            torch.equal(left, right) or bool(((left == right) | left.isnan() & right.isnan()).all())
        )
    return type(left) is type(right) and bool(left == right or (left != left and right != right))


def inputs(*tensors: Tensor) -> Watched:
    """Watch the tensors that a call is given."""
    return Watched(
        "its input",
        lambda: [(tensor, tensor.requires_grad) for tensor in tensors],
        "Work on tensor.detach().clone(), never in place.",
    )


def weights(model: nn.Module) -> Watched:
    """Watch a model's parameters."""
    return Watched(
        "the weights",
        lambda: list(model.parameters()),
        "Only the optimiser moves them. Restore them from a copy, since subtracting a shift "
        "leaves its rounding error.",
    )


def gradients(model: nn.Module) -> Watched:
    """Watch the gradients that a model's parameters hold."""
    return Watched(
        "the parameters' gradients",
        lambda: [parameter.grad for parameter in model.parameters()],
        "Use torch.autograd.grad in place of .backward(), and never call zero_grad.",
    )


def flags(model: nn.Module) -> Watched:
    """Watch a model's train, eval and requires_grad flags."""
    return Watched(
        "the model's train, eval or requires_grad flags",
        lambda: [
            [m.training for m in model.modules()],
            [p.requires_grad for p in model.parameters()],
        ],
        "Restore them before returning; in a method, context.statistics(model) does so.",
    )


def buffers(model: nn.Module, remedy: str) -> Watched:
    """Watch a model's buffers."""
    return Watched(
        "the model's buffers, such as batch norm's", lambda: list(model.buffers()), remedy
    )


def generators(remedy: str) -> Watched:
    """Watch the global generators of torch, NumPy and Python."""

    def read() -> object:
        _, keys, *place = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state(), np.asarray(keys).tobytes(), place, hash(random.getstate()[1])

    return Watched("a global random generator", read, remedy)
