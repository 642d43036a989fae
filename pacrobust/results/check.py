"""What the posterior check found. Each array has an entry for each mode, NaN where it has none."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.results.check_text import describe

Floats = NDArray[np.float64]


@attrs.frozen(kw_only=True, eq=False)
class Comparison:
    """A variance of real SGD beside its prediction. `low` and `high` are the ratio's interval."""

    predicted: Floats
    measured: Floats
    low: Floats
    high: Floats

    @property
    def ratio(self) -> Floats:
        """Measured over predicted."""
        return self.measured / self.predicted

    @property
    def disagrees(self) -> NDArray[np.bool_]:
        """Whether the interval leaves out 1."""
        return (self.high < 1) | (self.low > 1)


@attrs.frozen(kw_only=True, eq=False)
class Drop:
    """The variance among copies that each dropped the rate at another step.

    Attributes:
        lr: The rate after the drop.
        branches: How many copies.
        measured: A row for each step after the drop, from 0.
        predicted: Likewise.
        after: The comparison at each of `check.after_drop`.
    """

    lr: float
    branches: int
    measured: Floats
    predicted: Floats
    after: dict[int, Comparison]


@attrs.frozen(kw_only=True, eq=False)
class Stage:
    """One step of the explanation: a λ and a γ, and the σ² that follows from them."""

    curvature: Floats
    noise: Floats
    predicted: Floats


@attrs.frozen(kw_only=True, eq=False)
class OrderCheck:
    """Real SGD under one order of batches.

    Attributes:
        steps: How many were recorded.
        burn_in: How many came before those.
        steady: The variance at the fixed rate.
        drop: The variance through a drop, unless `check.drops` is 0.
        stages: Predictions for the fixed rate. Each gives up one more of the paper's assumptions.
        overlap: The share of each eigenvector that lies in the top modes of the later probes.
        trend: The share of the measured variance that is a steady drift of the centre.
    """

    steps: int
    burn_in: int
    steady: Comparison
    drop: Drop | None
    stages: dict[str, Stage]
    overlap: Floats
    trend: Floats

    @property
    def comparisons(self) -> list[Comparison]:
        """The one at the fixed rate, and then those after the drop."""
        return [self.steady, *(self.drop.after.values() if self.drop else ())]

    @property
    def stage_ratios(self) -> dict[str, Floats]:
        """Measured over predicted at each stage, for the modes that have an interval."""
        measured = np.where(np.isnan(self.steady.low), np.nan, self.steady.measured)
        return {name: measured / stage.predicted for name, stage in self.stages.items()}


@attrs.frozen
class Rise:
    """How much higher the loss is at drawn weights than at the probed ones.

    Attributes:
        posterior: "modes" for draws along the top modes alone, or "whole".
        attack: "frozen" at the probed weights, as the Hessian has it, or run "anew".
        predicted: ½Tr(HΣ), without weight decay.
        measured: The mean rise.
        error: Its standard error.
    """

    posterior: str
    attack: str
    predicted: float
    measured: float
    error: float

    @property
    def ratio(self) -> float:
        """Measured over predicted."""
        return self.measured / self.predicted


@attrs.frozen(kw_only=True, eq=False, repr=False)
class PosteriorCheck:
    """The theory's σ² and ½Tr(HΣ) against a real network.

    Attributes:
        lr: The fixed rate.
        momentum: μ.
        confidence: The chance that all intervals hold at once.
        noise_batches: The batches behind the γ of the predictions.
        noise_error: The relative standard error of that γ. The intervals include it.
        curvature_error: Likewise for their λ, which is measured on fresh batches.
        orders: The runs of SGD, under "independent" and "reshuffled".
        rises: The rises in loss.
        notes: What could not be compared, and why.
    """

    lr: float
    momentum: float
    confidence: float
    noise_batches: int
    noise_error: Floats
    curvature_error: Floats
    orders: dict[str, OrderCheck]
    rises: list[Rise]
    notes: list[str]

    def document(self) -> dict[str, Any]:
        """Return all figures as nested dictionaries, the ratios included."""
        document: dict[str, Any] = _nested(self)
        return document

    def __repr__(self) -> str:
        return describe(self)


def _nested(value: Any) -> Any:
    if attrs.has(type(value)):
        derived = [name for name in ("ratio", "stage_ratios") if hasattr(value, name)]
        value = {name: getattr(value, name) for name in (*attrs.fields_dict(type(value)), *derived)}
    if isinstance(value, dict):
        return {key: _nested(item) for key, item in value.items()}
    return [_nested(item) for item in value] if isinstance(value, list) else value
