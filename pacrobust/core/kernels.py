"""How CUDA chooses its kernels: repeatably, or by timing them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import torch.utils.deterministic

_cudnn: Any = torch.backends.cudnn


@contextlib.contextmanager
def deterministic(device: torch.device, wanted: bool) -> Iterator[None]:
    """Allow only deterministic kernels; torch raises on an operation that has none.

    If that is not wanted, the caller's own flags stand.
    """
    with contextlib.ExitStack() as stack:
        if wanted and device.type == "cuda":
            stack.callback(
                torch.use_deterministic_algorithms,
                torch.are_deterministic_algorithms_enabled(),
                warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
            )
            torch.use_deterministic_algorithms(True)
            stack.enter_context(_set(_cudnn, "deterministic", True))
            stack.enter_context(_set(_cudnn, "benchmark", False))
            # Filling each new tensor with NaN only finds reads before writes, and costs a kernel.
            stack.enter_context(_set(torch.utils.deterministic, "fill_uninitialized_memory", False))
        yield


def autotuned(device: torch.device, wanted: bool) -> contextlib.AbstractContextManager[None]:
    """Let cuDNN time its algorithms for each new shape, and keep the fastest."""
    if wanted and device.type == "cuda":
        return _set(_cudnn, "benchmark", True)
    return contextlib.nullcontext()


def describe() -> dict[str, Any]:
    """Return what decides the choice of kernels now, for a run's provenance."""
    return {
        "version": torch.version.cuda,
        "cudnn": _cudnn.version(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "autotune": _cudnn.benchmark,
    }


@contextlib.contextmanager
def _set(owner: object, name: str, value: bool) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
