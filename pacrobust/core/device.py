"""Everything that differs between a CPU, a CUDA device and Apple's MPS."""

import contextlib
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from pacrobust.errors import InputError

_RESIDENT_BYTES_ON_HOST = 2 << 30


def select(name: str | torch.device | None = None) -> torch.device:
    """Return the named device, or for "auto" and `None` the fastest one present."""
    if torch.cuda.is_available():
        # Older torch allows deterministic products only if this is set before the first product.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    if name is None or name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda", torch.cuda.current_device())
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    present = ["cpu", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    present += ["mps", "mps:0"] if torch.backends.mps.is_available() else []
    spelt = str(name).lower()
    if spelt == "cuda" and torch.cuda.is_available():
        spelt = f"cuda:{torch.cuda.current_device()}"
    if spelt not in present:
        raise InputError(f"There is no device '{name}' here. Use auto or {', '.join(present)}.")
    return torch.device(spelt)


def describe(device: torch.device) -> str:
    """Name the hardware."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def memory_format(device: torch.device) -> torch.memory_format:
    """Return the layout in which convolutions run fastest."""
    # MPS's backward passes have failed on channels-last tensors in several releases of torch.
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def fits(size: int, device: torch.device) -> bool:
    """Say whether this many bytes of data may stay on the device beside a model."""
    if device.type == "cuda":
        return size <= torch.cuda.mem_get_info(device)[0] // 4
    return size <= _RESIDENT_BYTES_ON_HOST


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor from the host without waiting for the device's queue."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def synchronize(device: torch.device) -> None:
    """Wait for the device, so that a clock reads the work's real duration."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    elif device.type == "mps":
        torch.mps.synchronize()


@contextlib.contextmanager
def forked_generators(device: torch.device, seed: int) -> Iterator[None]:
    """Seed torch's global generators for the host and this device, and restore them after."""
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            stack.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state(device), device)
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device.type == "mps":
            stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
            torch.mps.manual_seed(seed)
        yield
