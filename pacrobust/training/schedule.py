"""The learning rate of every step."""

import numpy as np
from numpy.typing import NDArray

from pacrobust.config.settings import TrainSettings

_ONE_CYCLE_RISE = 0.4


def learning_rates(settings: TrainSettings, steps_per_epoch: int) -> NDArray[np.float64]:
    """Return one learning rate for each step of the whole run."""
    total = settings.epochs * steps_per_epoch
    steps = np.arange(total)
    warmup = round(settings.warmup * steps_per_epoch)
    if settings.schedule == "step":
        drops = np.searchsorted(settings.drops, steps // steps_per_epoch, side="right")
        shape = settings.drop_factor ** drops.astype(np.float64)
    elif settings.schedule == "cosine":
        shape = (1 + np.cos(np.pi * (steps - warmup).clip(0) / max(1, total - warmup))) / 2
    else:
        shape = np.interp((steps + 0.5) / total, [0, _ONE_CYCLE_RISE, 1], [0, 1, 0])
    rates: NDArray[np.float64] = settings.lr * shape * np.minimum(1, (steps + 1) / max(1, warmup))
    return rates


def drops_within(settings: TrainSettings) -> list[int]:
    """Return the epochs of the run that are the first at a lower learning rate."""
    if settings.schedule != "step" or settings.drop_factor == 1:
        return []
    return [drop for drop in settings.drops if drop < settings.epochs]
