"""The warning of catastrophic overfitting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def collapse(epochs: Mapping[str, NDArray[Any]]) -> str | None:
    """Warn if robust accuracy on the training images has just collapsed as the loss fell."""
    scored = np.flatnonzero(np.isfinite(epochs["train_robust_accuracy"]))
    accuracy, loss = epochs["train_robust_accuracy"][scored], epochs["train_loss"][scored]
    if len(scored) < 2:
        return None
    peak = int(accuracy.argmax())
    fallen = (accuracy[peak:] < accuracy[peak] / 3) & (loss[peak:] < loss[peak])
    if accuracy[peak] < 0.15 or not fallen[-1] or fallen[:-1].any():
        return None
    return (
        f"Catastrophic overfitting: robust accuracy on training images fell from "
        f"{accuracy[peak]:.0%} in epoch {epochs['epoch'][scored[peak]]} to {accuracy[-1]:.0%}, "
        "while the one-step training loss fell too. Use `best`, or attack with more steps."
    )
