"""The settings of the posterior check."""

from typing import Literal

import attrs

from pacrobust.config.options import option
from pacrobust.errors import InputError

Order = Literal["independent", "reshuffled"]


@attrs.frozen(kw_only=True)
class CheckSettings:
    """Keys of `pacrobust probe --check`, given by `--set check.KEY=VALUE`. No suite has them."""

    order: Literal["independent", "reshuffled", "both"] = option(
        "both",
        "How SGD draws batches: with replacement, as the theory assumes, or in reshuffled epochs.",
    )
    steps: int | None = option(
        None,
        "SGD steps recorded for each order, rounded up to whole epochs if reshuffled. Unset: 120 "
        "decay times of the slowest mode, but from 2,000 to 10,000.",
        at_least=20,
    )
    noise_batches: int = option(
        512,
        "Fresh batches that estimate the gradient noise γ for the predictions. A quarter as many "
        "estimate the curvature λ.",
        at_least=8,
    )
    drops: int = option(
        100,
        "Copies of the run that branch off with a learning rate drop. 0 turns them off.",
        at_least=0,
    )
    drop_factor: float = option(
        0.1, "Multiplies the learning rate in those copies.", above=0, at_most=1
    )
    after_drop: tuple[int, ...] = option(
        (5, 20), "Compare the variance this many steps after the drop.", at_least=1
    )
    probes: int = option(
        4,
        "Probes during the SGD run, which show why it departs from the prediction. 0 turns them "
        "off.",
        at_least=0,
    )
    draws: int = option(
        64,
        "Antithetic pairs of weights drawn from the posterior to measure the rise in loss. 0 "
        "turns that off.",
        at_least=0,
    )
    confidence: float = option(
        0.99, "The joint confidence level of all the variances' intervals.", at_least=0.5, below=1
    )

    def __attrs_post_init__(self) -> None:
        for name, least in (("drops", 15), ("draws", 2)):
            if 0 < getattr(self, name) < least:
                raise InputError(f"An interval needs {least} {name}. Raise {name}, or set it to 0.")
        if self.steps and max(self.drops, self.probes) > self.steps:
            raise InputError(
                f"{self.steps} steps cannot hold {self.drops} drops and {self.probes} probes. "
                "Raise steps, or lower those."
            )
        if self.drops and not self.after_drop:
            raise InputError("after_drop is empty. Give a number of steps, or set drops to 0.")

    @property
    def orders(self) -> tuple[Order, ...]:
        return ("independent", "reshuffled") if self.order == "both" else (self.order,)
