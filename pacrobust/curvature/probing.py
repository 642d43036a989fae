"""One probe, from a network and its batches to λ, γ, σ² and the estimated bound."""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any, TypeVar

import attrs
import numpy as np
import torch
from torch import Tensor

from pacrobust import registry, theory
from pacrobust.config.describe import to_table
from pacrobust.config.settings import ProbeSettings
from pacrobust.core.augment import Augmenter
from pacrobust.core.batch import Batch
from pacrobust.core.context import Context
from pacrobust.core.dynamics import Dynamics
from pacrobust.core.feed import Feed
from pacrobust.core.interfaces import Method
from pacrobust.core.network import Network
from pacrobust.core.precision import has_tf32, true_float32
from pacrobust.curvature import bound
from pacrobust.curvature.density import spectral_density
from pacrobust.curvature.graph import custom_functions
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import Landscape
from pacrobust.curvature.modes import find_modes
from pacrobust.curvature.noise import noise_along
from pacrobust.curvature.out_of_memory import within_memory
from pacrobust.curvature.subspace import Floats, Modes
from pacrobust.results.density import Density
from pacrobust.results.probe import Probe

T = TypeVar("T")

DEFAULT_BATCHES = 128

_TIMING_KEYS = ("every", "at", "around_drops", "after_drops")


@attrs.frozen(eq=False)
class ProbeResult:
    """A probe, with what further analysis needs.

    Attributes:
        probe: The figures.
        hessian: The operator.
        vectors: The eigenvectors, as rows. They are on the host if the device had no room.
        unperturbed: The Hessian's sample before its attack.
        projections: A row for each of the noise's batches: its gradient along the eigenvectors.
    """

    probe: Probe
    hessian: Hessian
    vectors: Tensor
    unperturbed: list[Batch]
    projections: Floats


def take_probe(
    network: Network,
    method: Method,
    feed: Feed,
    context: Context,
    dynamics: Dynamics,
    settings: ProbeSettings,
    tick: Callable[[], None] = lambda: None,
) -> ProbeResult:
    """Probe a network, leaving it, the method's state and the global generators as they were.

    The Hessian's sample is the same at every probe of a run, so that a curve of λ shows the
    weights moving and not the sample. The noise's batches are new each time.
    """
    started, streams, step = time.perf_counter(), feed.streams, context.step
    if settings.loss == "cross-entropy":
        method = registry.create("method", "pgd-at")
        names = tuple(name for name in feed.augmenter.names if name != "cutmix")
        feed = attrs.evolve(feed, augmenter=Augmenter(names))  # hard labels
    tf32 = settings.precision == "tf32"
    landscape = Landscape(network, method, context, streams, settings.statistics, tf32=tf32)
    sample = list(itertools.islice(feed.reshuffled("probe"), hessian_batches(settings, feed.steps)))
    batches = [landscape.freeze(batch, "hessian", i) for i, batch in enumerate(sample)]
    hessian = Hessian(landscape, batches, dynamics.weight_decay, tick)
    modes = within_memory(hessian, lambda: top_modes(hessian, settings, step))
    projections = within_memory(
        hessian,
        lambda: noise_along(hessian, modes.vectors, feed, settings.noise_sample, step),
        modes,
    )
    probe = _probe_of(hessian, modes, projections, feed, dynamics, settings)
    notes = within_memory(hessian, lambda: _doubts(hessian), modes)
    estimated = density = None
    if settings.trace_vectors:
        transient = not dynamics.is_steady(feed)
        estimate = functools.partial(
            bound.estimate, hessian, modes, probe, feed, settings, step, transient=transient
        )
        estimated = _attempt("The estimated bound", hessian, modes, estimate, notes)
    if estimated and settings.draws:
        draw = functools.partial(
            bound.with_draws, estimated, hessian, modes, probe, sample, settings.draws, step
        )
        estimated = _attempt("The loss of drawn weights", hessian, modes, draw, notes) or estimated
    if settings.density:
        spectrum = functools.partial(_density, hessian, settings, step)
        density = _attempt("The spectral density", hessian, modes, spectrum, notes)
    probe = attrs.evolve(
        probe,
        estimated_bound=estimated,
        density=density,
        notes=tuple(notes),
        products=hessian.products,
        seconds=time.perf_counter() - started,
    )
    return ProbeResult(probe, hessian, modes.vectors, sample, projections)


def hessian_batches(settings: ProbeSettings, steps_per_epoch: int) -> int:
    """Return the size of the Hessian's sample in batches."""
    return settings.batches or min(DEFAULT_BATCHES, steps_per_epoch)


def as_measured(settings: ProbeSettings, device: torch.device) -> ProbeSettings:
    """Return the settings with the precision that a probe really has on this device."""
    return settings if has_tf32(device) else attrs.evolve(settings, precision="float32")


def measuring_table(settings: ProbeSettings, steps_per_epoch: int) -> dict[str, Any]:
    """Return the settings that a probe's figures depend on, with the sample sizes filled in."""
    table = {key: value for key, value in to_table(settings).items() if key not in _TIMING_KEYS}
    batches = hessian_batches(settings, steps_per_epoch)
    return table | {"batches": batches, "noise_batches": settings.noise_sample}


def top_modes(hessian: Hessian, settings: ProbeSettings, step: int) -> Modes:
    """Solve for the top modes, with the random numbers of the probe at this step."""
    landscape = hessian.landscape
    landscape.check_repeatable(hessian.batches[0])
    streams, on_host = landscape.streams, hessian.device.type == "cpu"
    generator = (streams.on_host if on_host else streams.on_device)("probe", "start", step)
    # The network's passes may turn TF32 on again. The solver's own arithmetic never has it.
    with (
        landscape.measuring(),
        true_float32(landscape.network.device),
        streams.as_global("probe", "solver"),
    ):
        return find_modes(
            hessian,
            settings.estimator,
            settings.top,
            generator,
            settings.tolerance,
            from_gradient=settings.start == "gradient",
        )


def _doubts(hessian: Hessian) -> list[str]:
    landscape = hessian.landscape
    with landscape.measuring():
        names = custom_functions(landscape.loss(landscape.pieces(hessian.batches[:1])[0]))
    text = (
        f"The loss passes through a custom autograd Function: {', '.join(names)}. λ is right only "
        "if its backward computes with torch's operations on saved inputs, and detaches nothing."
    )
    return [text] if names else []


def _attempt(
    what: str, hessian: Hessian, modes: Modes, work: Callable[[], T], notes: list[str]
) -> T | None:
    """Do work whose failure must not cost the modes, such as a model that refuses drawn weights."""
    try:
        with true_float32(hessian.landscape.network.device):  # for the vectors' own arithmetic
            return within_memory(hessian, work, modes)
    except Exception as error:
        hessian.tick()  # raises an interrupt that a library has wrapped
        notes.append(f"{what} is missing, because of {type(error).__name__}: {error}")
        return None


def _density(hessian: Hessian, settings: ProbeSettings, step: int) -> Density:
    generator = hessian.landscape.streams.on_device("probe", "density", step)
    together = 1 + settings.top // 2  # in the memory that the solver has given back
    return spectral_density(hessian, settings.density, settings.density_starts, generator, together)


def _probe_of(
    hessian: Hessian,
    modes: Modes,
    projections: Floats,
    feed: Feed,
    dynamics: Dynamics,
    settings: ProbeSettings,
) -> Probe:
    curvature, noise = modes.eigenvalues, np.atleast_2d(np.cov(projections, rowvar=False, ddof=1))
    variance = dynamics.stationary_variance(curvature, noise.diagonal())
    heavy_ball = not dynamics.no_variance
    return Probe(
        eigenvalues=curvature,
        residuals=modes.residuals,
        converged=modes.residuals <= settings.tolerance,
        spread=modes.spread,
        noise_matrix=noise,
        variance=variance,
        transient_variance=dynamics.transient_variance(curvature, noise.diagonal()),
        reshuffled_variance=dynamics.reshuffled_variance(curvature, noise.diagonal(), feed),
        stable=np.isfinite(variance),
        no_variance=dynamics.no_variance,
        lr=dynamics.lr,
        diagnostics=theory.commuting_diagnostics(
            curvature,
            noise,
            lr=dynamics.lr if heavy_ball else None,
            momentum=dynamics.momentum if heavy_ball else None,
            batches=settings.noise_sample,
        ),
        examples=hessian.examples,
        noise_batches=settings.noise_sample,
        products=hessian.products,
        seconds=0.0,
    )
