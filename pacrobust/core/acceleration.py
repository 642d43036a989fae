"""The switch for faster code paths, `PACROBUST_ACCELERATE`: a list such as `graph,fused`.

- `fused`: the fused optimiser step. Off by default.
- `graph`: replay the training attack as a CUDA graph. Off by default.
- `no-cpu`: turn off `evaluation/cpu`, `curvature/cpu` and, on a CPU, finite-difference
  Hessian-vector products. They are on by default.
"""

import logging
import os

import torch

from pacrobust.errors import InputError, suggest

log = logging.getLogger("pacrobust")

VARIABLE = "PACROBUST_ACCELERATE"
_NAMES = ("fused", "graph", "no-cpu")


def accelerators(device: torch.device) -> frozenset[str]:
    """Return the names in the environment's list that this device supports."""
    names = _requested()
    if "graph" in names and device.type != "cuda":
        log.warning("%s asks for a CUDA graph, which %s does not have.", VARIABLE, device.type)
        return names - {"graph"}
    return names


def cpu_accelerated(device: torch.device) -> bool:
    """Say whether the CPU-only accelerations apply on this device."""
    return device.type == "cpu" and "no-cpu" not in _requested()


def _requested() -> frozenset[str]:
    names = frozenset(os.environ.get(VARIABLE, "").replace(",", " ").split())
    if unknown := names.difference(_NAMES):
        name = min(unknown)
        raise InputError(f"{VARIABLE} names '{name}', which is unknown. {suggest(name, _NAMES)}")
    return names
