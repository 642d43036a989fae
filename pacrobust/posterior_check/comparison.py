"""How long SGD must run for a comparison, and what its record then says."""

import math

import attrs
import numpy as np

from pacrobust import theory
from pacrobust.config.check import CheckSettings, Order
from pacrobust.core.dynamics import Dynamics
from pacrobust.core.feed import Feed
from pacrobust.posterior_check import intervals
from pacrobust.posterior_check.drift import explain
from pacrobust.posterior_check.inputs import Inputs
from pacrobust.posterior_check.prediction import Prediction
from pacrobust.posterior_check.walk import Route, Walk
from pacrobust.results.check import Drop, OrderCheck
from pacrobust.theory.arguments import Floats
from pacrobust.theory.epochs import Epochs

_DECAYS = 120
_FEWEST_STEPS, _MOST_STEPS = 2_000, 10_000
_BURN_IN_DECAYS = 3
_MOST_TREND = 0.5
_DECAYS_NEEDED = intervals.DECAYS_IN_BLOCK * intervals.FEWEST_BLOCKS


class Comparer:
    """Plans the walks from one probe, and compares them with the theory.

    Attributes:
        notes: What cannot be compared, and why.
    """

    def __init__(self, inputs: Inputs, dynamics: Dynamics, settings: CheckSettings) -> None:
        self._inputs, self._dynamics, self._settings = inputs, dynamics, settings
        self.notes: list[str] = []
        self._paper = Prediction(lr=dynamics.lr, momentum=dynamics.momentum)
        self._usable = np.isfinite(self._paper.steady(inputs.curvature, inputs.noise.value))
        curvature = np.nan_to_num(inputs.curvature)
        decay = theory.decay_rate(curvature, lr=dynamics.lr, momentum=dynamics.momentum)
        # No mode forgets within less than a step, and a rate that rounds to 0 must still divide.
        self._decay = np.where(self._usable, np.clip(decay, 1e-12, 1), 0.0)
        wanted = _DECAYS / self._decay[self._usable].min(initial=1)
        self._steps = settings.steps or max(
            int(np.clip(wanted, _FEWEST_STEPS, _MOST_STEPS)), settings.drops, settings.probes
        )
        self._resolution = intervals.Resolution.of(
            curvature, lr=dynamics.lr, momentum=dynamics.momentum, steps=self._steps
        )
        self._resolved = self._usable & self._resolution.enough

    def is_worth_running(self) -> bool:
        """Say whether any mode could get an interval, and note those that cannot."""
        if not self._usable.all():
            self.notes.append(
                f"There is no prediction for {_modes(~self._usable)}: unconverged, unstable at "
                "this rate, or without noise."
            )
        if (slow := self._usable & ~self._resolved).any():
            needed = math.ceil(_DECAYS_NEEDED / self._decay[slow].min()) + 1
            self.notes.append(
                f"{self._steps:,} steps are too few for {_modes(slow)} to settle and get an "
                f"interval. Set check.steps to {needed:,} or more, or check at a higher rate."
            )
        if not self._resolved.any():
            self.notes.append("SGD was not run, since no mode could be compared.")
        return bool(self._resolved.any())

    def plan(self, order: Order, feed: Feed) -> tuple[Route, Prediction]:
        """Return what SGD is to do under an order of batches, and the formulas for it."""
        epochs, epoch_steps = None, 1
        if order == "reshuffled":
            epoch_steps = self._dynamics.epoch_steps or feed.steps
            if (drop_last := self._dynamics.drops_last(feed)) is None:
                self.notes.append(
                    "This method makes its own epochs, for which there is no formula. They are "
                    "compared with the one for independent batches."
                )
            else:
                size = len(feed.source)
                epochs = Epochs(examples=size, batch_size=feed.batch_size, drop_last=drop_last)
        burn_in = math.ceil(_BURN_IN_DECAYS / self._decay[self._resolved].min())
        lengths = {"epoch_steps": epoch_steps, "burn_in": burn_in, "steps": self._steps}
        route = Route.of(order, self._dynamics.lr, self._settings, **lengths)
        return route, attrs.evolve(self._paper, epochs=epochs)

    def compare(self, walked: Walk, route: Route, prediction: Prediction) -> OrderCheck:
        """Return a walk's variances beside the predicted ones."""
        inputs, stations = self._inputs, walked.stations
        curvature, noise = inputs.curvature, inputs.noise.value
        measured = intervals.series_variance(walked.places, self._resolution)
        predicted = inputs.uncertain(
            *(prediction.steady(x, noise) for x in (curvature, inputs.flatter))
        )
        if not all(station.converged for station in stations):
            self.notes.append(
                f"With {route.order} batches, a probe along the way did not converge, so the "
                "drift of λ and γ is rough."
            )
        if (moving := (trend := _trend(walked.places)) > _MOST_TREND).any():
            self.notes.append(
                f"With {route.order} batches the network has not settled: most of the variance of "
                f"{_modes(moving)} is a steady drift, for which no interval allows."
            )
        if (still := ~(measured.value > 0)).any():
            self.notes.append(f"With {route.order} batches, SGD never moved along {_modes(still)}.")
        overlaps = [station.overlap for station in stations] or [curvature * np.nan]
        return OrderCheck(
            steps=route.steps,
            burn_in=route.burn_in,
            steady=intervals.compare(measured, predicted, self._risk()),
            drop=self._drop(walked, route, prediction) if len(route.drops) else None,
            stages=explain(inputs.eigenvalues, curvature, noise, stations, prediction),
            overlap=np.mean(overlaps, axis=0),
            trend=trend,
        )

    def _drop(self, walked: Walk, route: Route, prediction: Prediction) -> Drop:
        resolution = self._resolution.thinned(len(route.drops))
        by_lag = walked.after_drops.transpose(1, 0, 2)
        measured = [intervals.series_variance(places, resolution) for places in by_lag]
        inputs, drops = self._inputs, (route.lr_after, route.drops, route.drop_steps)
        predicted, if_flatter = (
            prediction.through_drop(curvature, inputs.noise.value, *drops)
            for curvature in (inputs.curvature, inputs.flatter)
        )
        return Drop(
            lr=route.lr_after,
            branches=len(route.drops),
            measured=np.array([variance.value for variance in measured]),
            predicted=predicted,
            after={
                lag: intervals.compare(
                    measured[lag], inputs.uncertain(predicted[lag], if_flatter[lag]), self._risk()
                )
                for lag in sorted(set(self._settings.after_drop))
            },
        )

    def _risk(self) -> float:
        """Share the chance of a miss among all intervals (Bonferroni)."""
        settings = self._settings
        moments = 1 + (len(set(settings.after_drop)) if settings.drops else 0)
        count = len(settings.orders) * moments * int(self._resolved.sum())
        return (1 - settings.confidence) / count


def _trend(places: Floats) -> Floats:
    """Return the share of each column's variance that a straight line in time accounts for."""
    time = np.arange(len(places)) - (len(places) - 1) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        share: Floats = (time @ places) ** 2 / (time @ time * len(places) * places.var(0))
    return share


def _modes(marked: np.typing.NDArray[np.bool_]) -> str:
    numbers = [str(i + 1) for i in np.flatnonzero(marked)]
    return f"mode{'s' * (len(numbers) > 1)} {', '.join(numbers)}"
