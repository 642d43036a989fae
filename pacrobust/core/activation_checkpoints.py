"""Activation checkpointing that attacks and probes can differentiate."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch.utils.checkpoint


@contextlib.contextmanager
def without_reentry() -> Iterator[None]:
    """Run `checkpoint(use_reentrant=True)` as its other kind, which saves the same memory.

    The reentrant kind refuses `torch.autograd.grad`. A model has usually imported `checkpoint` by
    name, so what is replaced is the function that it hands over to.
    """
    before = torch.utils.checkpoint.CheckpointFunction
    torch.utils.checkpoint.CheckpointFunction = _NonReentrant  # type: ignore[misc, assignment]
    try:
        yield
    finally:
        torch.utils.checkpoint.CheckpointFunction = before  # type: ignore[misc]


class _NonReentrant:
    @staticmethod
    def apply(function: Callable[..., Any], preserve_rng_state: bool, *arguments: Any) -> Any:
        # The backward pass calls it again, outside the block above.
        return torch.utils.checkpoint.checkpoint(
            without_reentry()(function),
            *arguments,
            use_reentrant=False,
            preserve_rng_state=preserve_rng_state,
        )
