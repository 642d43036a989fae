"""What the posterior's formulas need to know of the optimiser."""

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.config.settings import TrainSettings


@attrs.frozen(kw_only=True, eq=False)
class Dynamics:
    """The optimiser up to the probed step.

    Attributes:
        rates: The rate of every step so far.
        momentum: μ.
        weight_decay: The part of it that is a term of the loss.
        no_variance: Why the formulas do not apply, or "" for heavy-ball SGD.
    """

    rates: NDArray[np.float64]
    momentum: float
    weight_decay: float
    no_variance: str = ""

    @property
    def lr(self) -> float:
        return float(self.rates[-1])

    @classmethod
    def of(cls, settings: TrainSettings, rates: NDArray[np.float64]) -> "Dynamics":
        """Describe a run's optimiser. AdamW's decay is decoupled, and so no part of the loss."""
        adamw = settings.optimizer == "adamw"
        other = "AdamW" if adamw else "Nesterov's momentum" if settings.nesterov else ""
        return cls(
            rates=rates,
            momentum=settings.momentum,
            weight_decay=0.0 if adamw else settings.weight_decay,
            no_variance=without_formula(other) if other else "",
        )


def without_formula(optimizer: str) -> str:
    """Say why an optimiser has no σ²."""
    return f"There is no σ² under {optimizer}: the formulas cover heavy-ball SGD alone."
