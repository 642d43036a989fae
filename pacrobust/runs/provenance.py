"""Where a run's numbers come from."""

from typing import Any

import attrs

from pacrobust.config.settings import CudaSettings
from pacrobust.core.environment import environment
from pacrobust.core.network import Network
from pacrobust.core.splits import Splits
from pacrobust.training.trainer import Trainer


def describe_run(trainer: Trainer, splits: Splits, cuda: CudaSettings) -> dict[str, Any]:
    """Describe a run's network and data, and the environment that it starts in."""
    return _environment(trainer, cuda) | describe_setup(trainer.network, splits, trainer.feed.steps)


def describe_setup(network: Network, splits: Splits, steps_per_epoch: int) -> dict[str, Any]:
    """Describe a network and its data."""
    return {
        "precision": network.precision,
        "parameters": sum(weight.numel() for weight in network.weights()),
        "normalization": attrs.asdict(network.normalization),
        "classes": list(splits.data.classes),
        "shape": list(splits.test.shape),
        "sizes": {name: len(getattr(splits, name)) for name in ("train", "validation", "test")},
        "steps_per_epoch": steps_per_epoch,
    }


def note_resumption(provenance: dict[str, Any], trainer: Trainer, cuda: CudaSettings) -> None:
    """Record it if the run goes on in another environment than the one it last ran in."""
    now = _environment(trainer, cuda)
    latest = provenance.get("moves", [provenance])[-1]
    if any(latest.get(key) != now.get(key) for key in (*now, "cpu_accelerations")):
        provenance.setdefault("moves", []).append({"epoch": trainer.epoch, **now})


def _environment(trainer: Trainer, cuda: CudaSettings) -> dict[str, Any]:
    found = environment(trainer.network.device)
    if "cuda" in found:
        found["cuda"]["autotune"] |= cuda.autotune
        found["cuda"]["accelerators"] = sorted(trainer.accelerators)
    return found
