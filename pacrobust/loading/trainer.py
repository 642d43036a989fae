"""The snapshot of a trainer."""

from collections.abc import Mapping

import attrs
from torch import Tensor

from pacrobust.config.settings import RunConfig
from pacrobust.core.dynamics import Dynamics
from pacrobust.core.snapshot import Snapshot, TrainingState
from pacrobust.core.splits import Splits
from pacrobust.training.trainer import Trainer


def snapshot_of(
    trainer: Trainer, splits: Splits, config: RunConfig, step: int | None = None
) -> Snapshot:
    """Return the present weights, without copying them, as those of this step or another."""
    step = trainer.step if step is None else step
    dynamics = Dynamics.of(config.train, trainer.rates[:step])
    return Snapshot(
        network=trainer.network,
        splits=splits,
        threat=trainer.threat,
        method=trainer.method,
        epoch=max(0, step - 1) // trainer.feed.steps,
        step=step,
        warnings=trainer.network.warnings,
        streams=trainer.feed.streams,
        attack=config.evaluate.attack,
        restore=lambda: TrainingState(
            settings=config.train, feed=trainer.feed, dynamics=dynamics, state=trainer.state
        ),
    )


def with_weights(snapshot: Snapshot, weights: Mapping[str, Tensor]) -> Snapshot:
    """Return a snapshot whose network is a copy with these weights."""
    network = snapshot.network.measuring_copy()
    network.module.load_state_dict(weights)
    return attrs.evolve(snapshot, network=network)
