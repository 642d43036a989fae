"""The whole check, from a probe to its comparisons."""

import math

import attrs
import numpy as np

from pacrobust import theory
from pacrobust.analysis.check import intervals
from pacrobust.analysis.check.chain import Chain
from pacrobust.analysis.check.intervals import Variance
from pacrobust.analysis.check.prediction import Prediction
from pacrobust.analysis.check.progress import Progress
from pacrobust.analysis.check.rises import loss_rises
from pacrobust.analysis.check.stations import explain
from pacrobust.analysis.check.walk import Route, Walk, walk
from pacrobust.config.check import CheckSettings, Order
from pacrobust.config.settings import ProbeSettings
from pacrobust.core.context import Context
from pacrobust.core.feed import Feed
from pacrobust.curvature.dynamics import Dynamics
from pacrobust.curvature.measure import Measurement
from pacrobust.curvature.noise import noise_along
from pacrobust.errors import DivergedError, InputError
from pacrobust.results.check import Drop, OrderCheck, PosteriorCheck
from pacrobust.theory.arguments import Floats
from pacrobust.theory.epochs import Epochs
from pacrobust.training.trainer import Trainer

_DECAYS = 120
_FEWEST_STEPS, _MOST_STEPS = 2_000, 10_000
_BURN_IN_DECAYS = 3
_MOST_TREND = 0.5
_DECAYS_NEEDED = intervals.DECAYS_IN_BLOCK * intervals.FEWEST_BLOCKS


def require_checkable(dynamics: Dynamics, settings: ProbeSettings) -> None:
    """Refuse, before any probe, what the check could not compare."""
    if dynamics.no_variance:
        raise InputError(
            f"{dynamics.no_variance} To check what that would do at these weights, set "
            "train.optimizer=sgd and train.nesterov=false, and give its rate."
        )
    if settings.loss != "method":
        raise InputError(
            "The check trains with the method's loss, so it has to probe that loss. Set "
            "probe.loss=method."
        )
    if not dynamics.lr:
        raise InputError("The schedule's rate is 0 here, so SGD would not move. Give a rate.")


def check_posterior(
    first: Measurement,
    trainer: Trainer,
    context: Context,
    dynamics: Dynamics,
    probing: ProbeSettings,
    settings: CheckSettings,
    progress: Progress,
) -> PosteriorCheck:
    """Compare a probe of a trainer's network with what copies of that trainer go on to do."""
    feed, count = trainer.feed, max(settings.noise_batches, probing.noise_sample)
    with progress.stage("gradient noise", count):
        sample = noise_along(first.hessian, first.vectors, feed, count, context.step)
    judge = _Judge(first, intervals.sample_variance(sample), dynamics, settings)
    orders = {}
    for order in settings.orders if judge.is_worth_running() else ():
        route, prediction = judge.plan(order, feed)
        try:
            walked = walk(Chain(trainer, context), first, route, probing, progress)
        except DivergedError as error:
            judge.notes.append(f"With {order} batches, {error}. Check at a lower rate.")
        else:
            orders[str(order)] = judge.compare(walked, route, prediction)
    return PosteriorCheck(
        lr=dynamics.lr,
        momentum=dynamics.momentum,
        confidence=settings.confidence,
        noise_batches=count,
        noise_error=judge.noise.error,
        orders=orders,
        rises=loss_rises(first, settings.draws, progress),
        notes=judge.notes,
    )


class _Judge:
    """Decides how long SGD must run, and what its record says."""

    def __init__(
        self, first: Measurement, noise: Variance, dynamics: Dynamics, settings: CheckSettings
    ) -> None:
        self.noise, self._dynamics, self._settings = noise, dynamics, settings
        self.notes: list[str] = []
        probe = first.probe
        self._curvature = np.where(probe.converged, probe.eigenvalues, np.nan)
        self._paper = Prediction(lr=dynamics.lr, momentum=dynamics.momentum)
        self._usable = np.isfinite(self._paper.steady(self._curvature, noise.value))
        decay = theory.decay_rate(probe.eigenvalues, lr=dynamics.lr, momentum=dynamics.momentum)
        # No mode forgets within less than a step, and a rate that rounds to 0 must still divide.
        self._decay = np.where(self._usable, np.clip(decay, 1e-12, 1), 0.0)
        wanted = _DECAYS / self._decay[self._usable].min(initial=1)
        self._steps = settings.steps or max(
            int(np.clip(wanted, _FEWEST_STEPS, _MOST_STEPS)), settings.drops, settings.probes
        )
        self._resolution = intervals.Resolution.of(
            probe.eigenvalues, lr=dynamics.lr, momentum=dynamics.momentum, steps=self._steps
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
        curvature, noise, stations = self._curvature, self.noise, walked.stations
        measured = intervals.series_variance(walked.places, self._resolution)
        predicted = prediction.steady(curvature, noise.value)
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
        overlaps = [station.overlap for station in stations] or [curvature * np.nan]
        return OrderCheck(
            steps=route.steps,
            burn_in=route.burn_in,
            steady=intervals.compare(measured, predicted, noise, self._risk()),
            drop=self._drop(walked, route, prediction) if len(route.drops) else None,
            stages=explain(curvature, noise.value, stations, prediction),
            overlap=np.mean(overlaps, axis=0),
            trend=trend,
        )

    def _drop(self, walked: Walk, route: Route, prediction: Prediction) -> Drop:
        resolution = self._resolution.thinned(len(route.drops))
        by_lag = walked.after_drops.transpose(1, 0, 2)
        measured = [intervals.series_variance(places, resolution) for places in by_lag]
        predicted = prediction.through_drop(
            self._curvature, self.noise.value, route.lr_after, route.drops, route.drop_steps
        )
        return Drop(
            lr=route.lr_after,
            branches=len(route.drops),
            measured=np.array([variance.value for variance in measured]),
            predicted=predicted,
            after={
                lag: intervals.compare(measured[lag], predicted[lag], self.noise, self._risk())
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
