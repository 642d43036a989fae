"""One probe, from a network and its batches to λ, γ and σ²."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from torch import Tensor

from pacrobust import registry, theory
from pacrobust.config.describe import to_table
from pacrobust.config.settings import ProbeSettings
from pacrobust.core.augment import Augmenter
from pacrobust.core.context import Context
from pacrobust.core.feed import Feed
from pacrobust.core.interfaces import Method
from pacrobust.core.network import Network
from pacrobust.curvature.dynamics import Dynamics
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import Landscape
from pacrobust.curvature.modes import find_modes
from pacrobust.curvature.noise import noise_matrix
from pacrobust.curvature.retreat import within_memory
from pacrobust.curvature.subspace import Floats, Modes
from pacrobust.results.probe import Probe

DEFAULT_BATCHES = 128

_TIMING_KEYS = ("every", "at", "around_drops", "after_drops")


@attrs.frozen(eq=False)
class Measurement:
    """A probe, with the operator and eigenvectors that further analysis needs."""

    probe: Probe
    hessian: Hessian
    vectors: Tensor


def measure(
    network: Network,
    method: Method,
    feed: Feed,
    context: Context,
    dynamics: Dynamics,
    settings: ProbeSettings,
    tick: Callable[[], None] = lambda: None,
) -> Measurement:
    """Probe a network, leaving it, the method's state and the global generators as they were.

    The Hessian's sample is the same at every probe of a run, so that a curve of λ shows the
    weights moving and not the sample. The noise's batches are new each time.
    """
    started, streams = time.perf_counter(), feed.streams
    if settings.loss == "cross-entropy":
        method = registry.create("method", "pgd-at")
        names = tuple(name for name in feed.augmenter.names if name != "cutmix")
        feed = attrs.evolve(feed, augmenter=Augmenter(names))  # hard labels
    landscape = Landscape(network, method, context, streams, settings.statistics)
    sample = itertools.islice(feed.reshuffled("probe"), hessian_batches(settings, feed))
    batches = [landscape.freeze(batch, "hessian", i) for i, batch in enumerate(sample)]
    hessian = Hessian(landscape, batches, dynamics.weight_decay, tick)
    modes = within_memory(hessian, lambda: _modes(hessian, settings, context.step))
    noise = within_memory(hessian, lambda: _noise(hessian, modes, feed, settings, context.step))
    variance, transient = _variances(modes.eigenvalues, noise.diagonal(), dynamics)
    heavy_ball = not dynamics.no_variance
    probe = Probe(
        eigenvalues=modes.eigenvalues,
        residuals=modes.residuals,
        converged=modes.residuals <= settings.tolerance,
        spread=modes.spread,
        noise_matrix=noise,
        variance=variance,
        transient_variance=transient,
        stable=np.isfinite(variance),
        no_variance=dynamics.no_variance,
        lr=dynamics.lr,
        diagnostics=theory.commuting_diagnostics(
            modes.eigenvalues,
            noise,
            lr=dynamics.lr if heavy_ball else None,
            momentum=dynamics.momentum if heavy_ball else None,
            batches=settings.noise_sample,
        ),
        examples=hessian.examples,
        noise_batches=settings.noise_sample,
        products=hessian.products,
        seconds=time.perf_counter() - started,
    )
    hessian.device = landscape.parameters[0].device
    return Measurement(probe, hessian, modes.vectors.to(hessian.device))


def hessian_batches(settings: ProbeSettings, feed: Feed) -> int:
    """Return the size of the Hessian's sample in batches."""
    return int(measuring_table(settings, feed.steps)["batches"])


def measuring_table(settings: ProbeSettings, steps_per_epoch: int) -> dict[str, Any]:
    """Return the settings that a probe's figures depend on, with the sample sizes filled in."""
    table = {key: value for key, value in to_table(settings).items() if key not in _TIMING_KEYS}
    batches = settings.batches or min(DEFAULT_BATCHES, steps_per_epoch)
    return table | {"batches": batches, "noise_batches": settings.noise_sample}


def _modes(hessian: Hessian, settings: ProbeSettings, step: int) -> Modes:
    landscape = hessian.landscape
    landscape.check_repeatable(hessian.batches[0])
    streams, on_host = landscape.streams, hessian.device.type == "cpu"
    generator = (streams.on_host if on_host else streams.on_device)("probe", "start", step)
    with landscape.measuring(), streams.as_global("probe", "solver"):
        return find_modes(hessian, settings.estimator, settings.top, generator, settings.tolerance)


def _noise(
    hessian: Hessian, modes: Modes, feed: Feed, settings: ProbeSettings, step: int
) -> Floats:
    landscape = hessian.landscape
    fresh = itertools.islice(feed.independent("probe", "noise", step), settings.noise_sample)
    frozen = (landscape.freeze(batch, "noise", step, i) for i, batch in enumerate(fresh))
    return noise_matrix(landscape, frozen, modes.vectors, hessian.tick)


def _variances(curvature: Floats, noise: Floats, dynamics: Dynamics) -> tuple[Floats, Floats]:
    if dynamics.no_variance:
        return curvature * np.nan, curvature * np.nan
    momentum = dynamics.momentum
    return (
        theory.stationary_variance(curvature, noise, lr=dynamics.lr, momentum=momentum),
        theory.scheduled_variance(curvature, noise, rates=dynamics.rates, momentum=momentum),
    )
