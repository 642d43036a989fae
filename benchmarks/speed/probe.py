"""The curvature probe: single products, the top eigenvalues, memory, and a whole probe on a GPU."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import attrs
import numpy as np
import torch
from torch import Tensor, nn

import pacrobust as pr
from benchmarks.speed import probe_rivals as rivals
from benchmarks.speed.harness import (
    OURS,
    Bench,
    Contender,
    Contest,
    Measurements,
    Target,
    Verdict,
    case,
)
from benchmarks.speed.probe_sample import TOP, Reference, reference_of, trained_sample, untrained
from pacrobust.config.settings import ProbeSettings, TrainSettings
from pacrobust.core.device import true_float32
from pacrobust.core.feed import Feed
from pacrobust.core.network import Network
from pacrobust.curvature.differences import Differences
from pacrobust.curvature.dynamics import Dynamics
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import Landscape
from pacrobust.curvature.measure import measure
from pacrobust.curvature.modes import find_modes
from pacrobust.curvature.subspace import Modes
from pacrobust.results.probe import Probe

Rival = Callable[[nn.Module, rivals.Batches], rivals.Product]

_BATCHES = 16
_PAPER = "the paper's procedure"
_PEERS = {
    "PyHessian": (rivals.pyhessian, rivals.count_pyhessian),
    "hessian-eigenthings": (rivals.eigenthings, rivals.count_eigenthings),
    "curvlinops with SciPy": (rivals.curvlinops, rivals.count_scipy),
}
_LAYOUTS = {"default layout": torch.contiguous_format, "channels-last": torch.channels_last}


def _direction(hessian: Hessian) -> Tensor:
    """Return a unit vector of the kind that a solver multiplies."""
    noise = torch.randn(1, hessian.size, generator=torch.Generator().manual_seed(0))
    vector = hessian(noise.to(hessian.device))[0]
    return vector / vector.norm()


def _product(rival: Rival, hessian: Hessian, layout: str, vector: Tensor) -> Callable[[], Tensor]:
    multiply = rival(*rivals.model_and_batches(hessian, _LAYOUTS[layout]))

    def work() -> Tensor:
        with true_float32(hessian.device):
            return multiply(vector).detach()

    return work


def _faster_layout(bench: Bench, rival: Rival, hessian: Hessian, vector: Tensor) -> str:
    first = Hessian(hessian.landscape, hessian.batches[:1], 0)

    def seconds(layout: str) -> float:
        work, times = _product(rival, first, layout, vector), []
        for _ in range(3):
            started = bench.now()
            work()
            times.append(bench.now() - started)
        return min(times)

    return min(_LAYOUTS, key=seconds)


def _products(title: str, hessian: Hessian, repeats: int) -> Contest:
    hessian.lean, vector = True, _direction(hessian)
    works = {OURS: lambda: hessian(vector[None])[0]}
    if differences := Differences.of(hessian, TOP):
        works[f"{OURS}, by differences"] = lambda: differences(vector[None])[0]
    for layout in _LAYOUTS:
        works[f"double backward, {layout}"] = _product(
            rivals.double_backward, hessian, layout, vector
        )
    for name, (rival, _) in _PEERS.items():
        works[f"{name}, channels-last"] = _product(rival, hessian, "channels-last", vector)
    ungated = functools.partial(rivals.eigenthings, method="finite_difference")
    works["hessian-eigenthings, by differences"] = _product(
        ungated, hessian, "channels-last", vector
    )
    exact = works["double backward, channels-last"]()
    return Contest(
        title=f"One Hessian product in float32: {title}. Errors are against double backward.",
        contenders=[Contender(name, work) for name, work in works.items()],
        accuracy=lambda found: f"off by {float((found - exact).norm() / exact.norm()):.1e}",
        repeats=repeats,
    )


def _first_batch(network: Network, feed: Feed) -> Hessian:
    method = pr.registry.create("method", "standard")
    landscape = Landscape(network, method, _context(feed), feed.streams)
    return Hessian(landscape, [landscape.freeze(next(feed.epoch(0)))], 0)


def _context(feed: Feed) -> pr.Context:
    return pr.Context(threat=pr.Threat(radius=8 / 255), generator=feed.streams.on_device("context"))


@case("probe-product")
def _(bench: Bench) -> Contest:
    size = 16 if bench.device.type == "cpu" else 128
    hessian = _first_batch(*untrained(bench, "preact-resnet18", size, size))
    return _products(f"PreActResNet-18, one batch of {size}", hessian, repeats=3)


@case("probe-product-mini", device="cpu")
def _(bench: Bench) -> Contest:
    title = "the trained cifar10-mini network, one batch of 128"
    return _products(title, trained_sample(bench, 1), repeats=7)


def _against(ratio: float, counts: dict[str, rivals.Count], *names: str) -> Target:
    def judge(found: Measurements) -> Verdict:
        seconds = {name: found[name].median * counts[name].products for name in names}
        name = min(seconds, key=lambda each: seconds[each])
        gain = seconds[name] / found[OURS].median
        what = f"{OURS} against {name}, {counts[name].products} products in {seconds[name]:.0f} s"
        return Verdict(what, f"{ratio:g}×", f"{gain:.2f}×", gain >= ratio)

    return judge


def _accurate(reference: Reference) -> Target:
    def judge(found: Measurements) -> Verdict:
        error = reference.error(found[OURS].result[0].eigenvalues)
        return Verdict("the worst eigenvalue's error", "1%", f"{error:.4%}", error <= rivals.WITHIN)

    return judge


@case("probe-eigenvalues", device="cpu")
def _(bench: Bench) -> Contest:
    hessian = trained_sample(bench, _BATCHES)
    reference, vector = reference_of(hessian), _direction(hessian)
    spectrum = reference.stand_in(hessian.size)
    estimator = pr.registry.create("estimator", "lanczos")

    def ours() -> tuple[Modes, int]:
        hessian.products = 0
        modes = find_modes(hessian, estimator, TOP, torch.Generator().manual_seed(0))
        return modes, hessian.products

    contenders, counts = [Contender(OURS, ours, most_repeats=2)], {}
    everyone = {_PAPER: (rivals.double_backward, rivals.count_paper), **_PEERS}
    for name, (rival, count) in everyone.items():
        layout = (
            "default layout" if name == _PAPER else _faster_layout(bench, rival, hessian, vector)
        )
        found = count(reference, spectrum)
        counts[name] = found = attrs.evolve(found, settings=f"{found.settings}, {layout}")
        work = _product(rival, hessian, layout, vector)
        contenders.append(Contender(name, lambda work=work, found=found: (work(), found)[1]))

    def describe(result: rivals.Count | tuple[Modes, int]) -> str:
        if isinstance(result, rivals.Count):
            return (
                f"ONE product of the {result.products} that it needs ({result.settings}); "
                f"then off by {result.error:.2%}"
            )
        modes, products = result
        return (
            f"the whole solve, {products} products; off by "
            f"{reference.error(modes.eigenvalues):.4%}, residuals to {modes.residuals.max():.1e}"
        )

    return Contest(
        title=(
            f"The top {TOP} eigenvalues of the trained cifar10-mini network, {_BATCHES} batches of "
            f"128, float32. Our row is the whole solve with its check. A rival's row is one timed "
            "product; its count and error come from its own solver on a diagonal matrix with this "
            "Hessian's spectrum, and the targets multiply the two. On that matrix our search takes "
            f"{rivals.count_ours(spectrum)} products, before the {TOP} of the check."
        ),
        contenders=contenders,
        accuracy=describe,
        targets=[_against(20, counts, _PAPER), _against(2, counts, *_PEERS), _accurate(reference)],
    )


def _probe(network: Network, feed: Feed, method: str, **settings: object) -> Probe:
    dynamics = Dynamics.of(TrainSettings(), np.array([0.1]))
    built = pr.registry.create("method", method)
    return measure(network, built, feed, _context(feed), dynamics, ProbeSettings(**settings)).probe


def _describe(result: Probe) -> str:
    return f"{result.products} products, residuals to {result.residuals.max():.1e}"


@case("probe-memory", device="cpu")
def _(bench: Bench) -> Contest:
    top, (network, feed) = 5, untrained(bench, "preact-resnet18", 4, 4)
    vector = sum(parameter.nbytes for parameter in network.parameters())

    def judge(found: Measurements) -> Verdict:
        what, most = "parameter-sized vectors, with the graph counted in", 3 * top + 10
        if (peak := found[OURS].peak_bytes) is None:
            return Verdict(what, str(most), "unknown on this system", False)
        return Verdict(what, str(most), f"{peak / vector:.1f}", peak <= most * vector)

    return Contest(
        title=f"A whole probe of PreActResNet-18's top {top} modes, on 4 images.",
        contenders=[
            Contender(OURS, lambda: _probe(network, feed, "standard", top=top, noise_batches=6))
        ],
        accuracy=_describe,
        targets=[judge],
        repeats=1,
    )


@case("probe-full", device="cuda")
def _(bench: Bench) -> Contest:
    network, feed = untrained(bench, "preact-resnet18", 128 * 128, 128)

    def contender(name: str, products: str) -> Contender:
        estimator = {"name": "lanczos", "products": products}
        return Contender(name, lambda: _probe(network, feed, "pgd-at", estimator=estimator))

    def judge(found: Measurements) -> Verdict:
        name = min(found, key=lambda each: found[each].median)
        seconds = found[name].median
        return Verdict(f"{name}, with an H100 in mind", "30 s", f"{seconds:.0f} s", seconds <= 30)

    return Contest(
        title=(
            "A whole probe of PreActResNet-18 at its initialisation, on random images: the top 20 "
            "modes on 128 batches of 128 under PGD-10, and 128 batches of noise."
        ),
        contenders=[contender(OURS, "auto"), contender(f"{OURS}, by differences", "differences")],
        accuracy=_describe,
        targets=[judge],
        repeats=1,
    )


@contextlib.contextmanager
def _limited(device: torch.device, size: int) -> Iterator[None]:
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(device).total_memory
    torch.cuda.set_per_process_memory_fraction(min(1.0, size / total), device)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)


@case("probe-wrn-memory", device="cuda")
def _(bench: Bench) -> Contest:
    limit, (network, feed) = 16 << 30, untrained(bench, "wrn-34-10", 128, 128)

    def work() -> Probe:
        with _limited(bench.device, limit):
            return _probe(network, feed, "standard", noise_batches=TOP + 1)

    def judge(found: Measurements) -> Verdict:
        peak = found[OURS].peak_bytes or 0
        return Verdict("device memory", "16 GiB", f"{peak / 2**30:.1f} GiB", peak <= limit)

    return Contest(
        title="WRN-34-10's top 20 modes on one batch of 128, with torch held to 16 GiB.",
        contenders=[Contender(OURS, work)],
        accuracy=_describe,
        targets=[judge],
        repeats=1,
    )
