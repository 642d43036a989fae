"""What "float32" means on a device, and whether it has bfloat16."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

_backends: Any = torch.backends
_cpu: Any = torch.cpu


def has_bfloat16(device: torch.device) -> bool:
    """Say whether the hardware computes in bfloat16; emulation is slower than float32."""
    if device.type != "cpu":
        return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    if hasattr(_cpu, "get_capabilities"):
        return bool(_cpu.get_capabilities().get("avx512_bf16"))
    return bool(_cpu._is_avx512_bf16_supported())  # only in releases from before the public call


def resolve_precision(precision: str, device: torch.device) -> str:
    """Turn "auto" into "bfloat16" or "float32"."""
    if precision == "auto":
        return "bfloat16" if has_bfloat16(device) else "float32"
    return precision


def has_tf32(device: torch.device) -> bool:
    """Say whether the device has TF32, which NVIDIA's GPUs got together with bfloat16."""
    return device.type == "cuda" and has_bfloat16(device)


@contextlib.contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """Turn off any outer autocast, and whatever lets torch round a float32 product's factors.

    That is TF32 on CUDA, where convolutions use it by default, and oneDNN's bfloat16 on a CPU.
    """
    with torch.autocast(device.type, enabled=False), _products(device, "ieee"):
        yield


def in_tf32(device: torch.device) -> contextlib.AbstractContextManager[None]:
    """Round the factors of convolutions and matrix products to TF32, on a device that has it."""
    return _products(device, "tf32") if has_tf32(device) else contextlib.nullcontext()


@contextlib.contextmanager
def _products(device: torch.device, precision: str) -> Iterator[None]:
    """Set both generations of torch's flags, and put back what the caller had.

    Kernels read the newer flags, which may inherit from a global one. Other code still reads the
    older ones, and fails if the two disagree.
    """
    cudnn, tf32, newer = _backends.cudnn, precision == "tf32", _newer_flags(device)
    with contextlib.ExitStack() as stack:
        for flag in newer:
            stack.callback(_restore, flag, flag.fp32_precision)
        matmul = torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
        _set_older(stack, *matmul, "high" if tf32 else "highest")
        if device.type == "cuda":
            write = functools.partial(setattr, cudnn, "allow_tf32")
            _set_older(stack, lambda: cudnn.allow_tf32, write, tf32)
        for flag in newer if not tf32 else newer[:3]:
            if flag.fp32_precision.replace("none", "ieee") != precision:
                flag.fp32_precision = precision
        yield


def _newer_flags(device: torch.device) -> list[Any]:
    """Return the flags of each operation, CUDA's three first. torch has them from 2.9 on."""
    if not hasattr(_backends, "fp32_precision"):
        return []
    cudnn, onednn = _backends.cudnn, _backends.mkldnn
    convolutions = [cudnn.conv, cudnn.rnn] if device.type == "cuda" else []
    return [*convolutions, _backends.cuda.matmul, onednn.conv, onednn.rnn, onednn.matmul]


def _set_older(
    stack: contextlib.ExitStack, read: Callable[[], Any], write: Callable[[Any], None], value: Any
) -> None:
    try:
        before = read()
    except RuntimeError:  # the caller has set the newer flags, so nothing can read this one
        return
    if before != value:
        stack.callback(write, before)
        write(value)


def _restore(flag: Any, before: str) -> None:
    """Let a flag inherit again if that gives its old value, since torch does not say if it did."""
    if flag.fp32_precision != before or before == _backends.fp32_precision:
        flag.fp32_precision = "none"
    if flag.fp32_precision != before:
        flag.fp32_precision = before
