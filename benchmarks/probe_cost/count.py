"""The arithmetic of all probes of a `cifar10-full` run, at an H100's peak rates.

Passes are counted on the run's own model. How many a search takes depends on trained weights, so
that is measured on a small trained network, at the suite's full probe settings. It is simulated
with the CPU's hand-written rules, and the check is recounted by torch's own, which a GPU uses.
"""

import math
from collections import Counter
from collections.abc import Callable

import attrs
import torch

import pacrobust as pr
from benchmarks.probe_cost.search import hessian_of, search
from pacrobust.assembly.trainers import threat_of
from pacrobust.config.settings import RunConfig
from pacrobust.core.network import build_network
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import Landscape
from pacrobust.curvature.probing import hessian_batches
from pacrobust.curvature.trace import vectors_per_batch
from pacrobust.measuring.schedule import probe_steps
from pacrobust.training.trainer import Trainer
from tests.simulated_cuda import CUDA, Device, simulated_cuda

PEAK_RATES = {"float32": 67e12, "tf32": 495e12}

_TRAINING_IMAGES = 49_000
_SPEC = pr.Spec(channels=3, height=32, width=32, classes=10)


@attrs.frozen
class SearchCost:
    """A search with its check. `gradients` is its arithmetic, in gradients of the whole sample."""

    products: int
    gradients: float
    residual: float


def search_cost(trainer: Trainer, full: RunConfig) -> SearchCost:
    """Search a trained network on the simulated GPU, on as many batches as the full run takes."""
    settings = attrs.evolve(full.probe, batches=hessian_batches(full.probe, _steps(full)))
    with simulated_cuda() as device:
        hessian = hessian_of(trainer, settings, CUDA)
        first = hessian.batches[0]
        gradient = _flops(device, lambda: hessian.landscape.gradient(first)).total()
        device.flops.clear()
        found = search(hessian, settings, trainer.step)
    whole = gradient * hessian.examples / len(first.batch)
    return SearchCost(found.products, device.flops.total() / whole, found.modes.residuals.max())


def minutes(full: RunConfig, search_gradients: float) -> dict[str, float]:
    """Return the minutes that each part of a run's probes takes at the peak rates."""
    probe, steps = full.probe, _steps(full)
    sample, noise = hessian_batches(probe, steps), probe.noise_sample
    with simulated_cuda() as device:
        streams = Streams(0, CUDA)
        network = build_network(full.model, _SPEC, pr.Normalization(), streams, "float32")
        context = pr.Context(threat=threat_of(full), generator=streams.on_device("context"))
        tf32 = probe.precision == "tf32"
        landscape = Landscape(network, full.method, context, streams, tf32=tf32)
        split = pr.Split(torch.rand(2, 3, 32, 32).numpy(), torch.arange(2).numpy())
        batch = SplitSource(split, CUDA).at(torch.arange(2))
        frozen = landscape.freeze(batch)
        signs = torch.ones(vectors_per_batch(probe.trace_vectors, sample), landscape.size)

        def loss() -> None:
            with landscape.measuring():
                landscape.loss(frozen)

        def check(*, fast: bool) -> None:
            hessian = Hessian(landscape, [frozen], 0)
            hessian.fast_backward = fast
            hessian.quadratic_forms(frozen, [signs[0].to(CUDA)] * probe.top)

        parts = {
            "search and check": (sample * search_gradients, lambda: landscape.gradient(frozen)),
            "the check by torch's rules": (sample, lambda: check(fast=False)),
            "less the hand-written ones": (-sample, lambda: check(fast=True)),
            "attacks": (sample + noise + 2 * probe.draws, lambda: landscape.freeze(batch)),
            "gradient noise": (noise, lambda: landscape.gradient(frozen)),
            "trace": (sample, lambda: Hessian(landscape, [frozen], 0)(signs.to(CUDA))),
            "losses": (sample + 3 * probe.draws + 3, loss),
        }
        scale = len(probe_steps(full, steps)) * full.train.batch_size / len(batch) / 60
        return {
            name: scale * batches * sum(n / PEAK_RATES[k] for k, n in _flops(device, work).items())
            for name, (batches, work) in parts.items()
        }


def _steps(config: RunConfig) -> int:
    return math.ceil(_TRAINING_IMAGES / config.train.batch_size)


def _flops(device: Device, work: Callable[[], object]) -> Counter[str]:
    device.flops.clear()
    work()
    return device.flops.copy()
