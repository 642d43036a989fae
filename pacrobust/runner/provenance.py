"""Where a run's numbers come from."""

import importlib.metadata
import platform
from typing import Any

import attrs
import torch

from pacrobust.core import device as devices
from pacrobust.core.splits import Splits
from pacrobust.discovery.index import index
from pacrobust.training.trainer import Trainer


def environment(device: torch.device) -> dict[str, Any]:
    """Describe the software and hardware that bit-exact results depend on."""
    names = ("pacrobust", "torch", "timm", "numpy")
    versions = {name: importlib.metadata.version(name) for name in names}
    return {
        "versions": {"python": platform.python_version(), **versions},
        "plugins": dict(index().versions),
        "device": device.type,
        "hardware": devices.describe(device),
        "threads": torch.get_num_threads(),
    }


def describe_run(trainer: Trainer, splits: Splits) -> dict[str, Any]:
    """Describe a run's network and data, and the environment that it starts in."""
    network = trainer.network
    return {
        **environment(network.device),
        "precision": network.precision,
        "parameters": sum(p.numel() for p in network.parameters() if p.requires_grad),
        "normalization": attrs.asdict(network.normalization),
        "classes": list(splits.data.classes),
        "sizes": {name: len(getattr(splits, name)) for name in ("train", "validation", "test")},
        "steps_per_epoch": trainer.feed.steps,
    }


def note_resumption(provenance: dict[str, Any], device: torch.device, epoch: int) -> None:
    """Record it if the run goes on in another environment than the one it last ran in."""
    now = environment(device)
    latest = provenance.get("moves", [provenance])[-1]
    if any(latest.get(key) != value for key, value in now.items()):
        provenance.setdefault("moves", []).append({"epoch": epoch, **now})
