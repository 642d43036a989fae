"""Where a run's numbers come from."""

from typing import Any

import attrs
import torch

from pacrobust.core.environment import environment
from pacrobust.core.splits import Splits
from pacrobust.training.trainer import Trainer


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
