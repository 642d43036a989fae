"""Faster paths for CUDA. None has been measured on a GPU, so each is off until it is asked for."""

import logging
import os

import torch

from pacrobust.errors import InputError, suggest

log = logging.getLogger("pacrobust")

VARIABLE = "PACROBUST_ACCELERATE"
_NAMES = ("fused", "graph")


def accelerators(device: torch.device) -> frozenset[str]:
    """Return the names in the environment's list, such as `graph,fused`, that this device has."""
    names = frozenset(os.environ.get(VARIABLE, "").replace(",", " ").split())
    if unknown := names.difference(_NAMES):
        name = min(unknown)
        raise InputError(f"{VARIABLE} names '{name}', which is unknown. {suggest(name, _NAMES)}")
    if "graph" in names and device.type != "cuda":
        log.warning("%s asks for a CUDA graph, which %s does not have.", VARIABLE, device.type)
        return names - {"graph"}
    return names
