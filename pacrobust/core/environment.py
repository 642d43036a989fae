"""The software and hardware that bit-exact results depend on."""

import importlib.metadata
import platform
from typing import Any

import torch

from pacrobust.core import device as devices
from pacrobust.core import kernels
from pacrobust.core.acceleration import cpu_accelerated
from pacrobust.discovery.index import index


def environment(device: torch.device) -> dict[str, Any]:
    """Describe this process, for a run's provenance."""
    names = ("pacrobust", "torch", "timm", "numpy")
    versions = {name: importlib.metadata.version(name) for name in names}
    unaccelerated = device.type == "cpu" and not cpu_accelerated(device)
    return {
        "versions": {"python": platform.python_version(), **versions},
        "plugins": dict(index().versions),
        "device": device.type,
        "hardware": devices.describe(device),
        "threads": torch.get_num_threads(),
        **({"cpu_accelerations": False} if unaccelerated else {}),
    } | ({"cuda": kernels.describe()} if device.type == "cuda" else {})
