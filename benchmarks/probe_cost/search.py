"""One search for the top modes of a trainer's network, on the CPU or the simulated GPU."""

import copy
import itertools
import time

import attrs
import torch

from pacrobust.config.settings import ProbeSettings
from pacrobust.core.context import Context
from pacrobust.core.network import Network
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import Landscape
from pacrobust.curvature.probing import hessian_batches, top_modes
from pacrobust.curvature.subspace import Modes
from pacrobust.training.trainer import Trainer


@attrs.frozen(eq=False)
class Search:
    """A search's modes, and its products and CPU seconds with the exact check counted in."""

    modes: Modes
    products: int
    seconds: float


def hessian_of(trainer: Trainer, settings: ProbeSettings, device: torch.device) -> Hessian:
    """Attack the probe's sample on this device, at the settings' precision."""
    streams, own = Streams(trainer.feed.streams.seed, device), trainer.network
    network = Network(copy.deepcopy(own.module), own.normalization, device)
    network.layout = own.layout
    source = SplitSource(trainer.feed.source.split, device)
    feed = attrs.evolve(trainer.feed, source=source, streams=streams)
    tf32 = settings.precision == "tf32"
    when = {"epoch": max(0, trainer.step - 1) // feed.steps, "step": trainer.step}
    context = Context(threat=trainer.threat, generator=streams.on_device("context"), **when)
    landscape = Landscape(network, trainer.method, context, streams, tf32=tf32)
    sample = itertools.islice(feed.reshuffled("probe"), hessian_batches(settings, feed.steps))
    batches = [landscape.freeze(batch, "hessian", i) for i, batch in enumerate(sample)]
    hessian = Hessian(landscape, batches, trainer.optimizer.defaults["weight_decay"])
    hessian.fast_backward = True  # the same products, in half the simulation's time
    return hessian


def search(hessian: Hessian, settings: ProbeSettings, step: int) -> Search:
    """Find the modes as a probe at this step does."""
    hessian.products, started = 0, time.process_time()
    modes = top_modes(hessian, settings, step)
    return Search(modes, hessian.products, time.process_time() - started)
