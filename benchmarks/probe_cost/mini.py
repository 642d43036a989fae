"""Every probe of `cifar10-mini`: the defaults' search, the suite's, and the suite's in TF32."""

from collections.abc import Iterator

import attrs
import numpy as np

import pacrobust as pr
from benchmarks.probe_cost.search import hessian_of, search
from pacrobust.config.settings import ProbeSettings, RunConfig
from pacrobust.measuring.schedule import probe_steps
from pacrobust.training.trainer import Trainer
from tests.simulated_cuda import CUDA, simulated_cuda


@attrs.frozen
class Row:
    """One probe. Each error is the largest relative one in λ, against the defaults' search."""

    step: int
    default_products: int
    default_seconds: float
    products: int
    seconds: float
    error: float
    tf32_error: float
    tf32_residual: float


def compare(trainer: Trainer, config: RunConfig) -> Iterator[Row]:
    """Train to the end, and search in all three ways wherever the run probes."""
    probed = probe_steps(config, trainer.feed.steps)
    while trainer.epoch < config.train.epochs:
        for _ in trainer.train_epoch():
            if trainer.step in probed:
                yield _row(trainer, config.probe)


def _row(trainer: Trainer, suite: ProbeSettings) -> Row:
    lanczos = pr.registry.create("estimator", "lanczos")
    plain = attrs.evolve(suite, estimator=lanczos, start="random", precision="float32")
    hessian, step = hessian_of(trainer, plain, trainer.network.device), trainer.step
    default, ours = (search(hessian, settings, step) for settings in (plain, suite))
    with simulated_cuda():
        rounded = search(hessian_of(trainer, suite, CUDA), suite, step).modes
    error, tf32_error = (
        float(np.abs(modes.eigenvalues / default.modes.eigenvalues - 1).max())
        for modes in (ours.modes, rounded)
    )
    costs = default.products, default.seconds, ours.products, ours.seconds
    return Row(step, *costs, error, tf32_error, float(rounded.residuals.max()))
