"""Recognising out-of-memory errors, which torch reports differently on each device."""

import torch

_PHRASES = ("out of memory", "can't allocate memory", "not enough memory", "_alloc_failed")


def is_out_of_memory(error: BaseException) -> bool:
    """Say whether an error is a failed allocation."""
    if isinstance(error, MemoryError | torch.cuda.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(p in str(error).lower() for p in _PHRASES)
