"""The curvature probe: single products, and the top eigenvalues."""

import functools
from collections.abc import Callable

import attrs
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
    faster,
)
from benchmarks.speed.probe_sample import (
    TOP,
    Reference,
    first_batch,
    reference_of,
    trained_sample,
    untrained,
)
from pacrobust.core.precision import true_float32
from pacrobust.curvature.differences import Differences
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.modes import find_modes
from pacrobust.curvature.subspace import Modes

Rival = Callable[[nn.Module, rivals.Batches], rivals.Product]

_BATCHES = 16
_PAPER = "the paper's procedure"
_TIMED_PRODUCTS = 3
_FASTEST_PEER = "hessian-eigenthings"
_WHOLE = f"{_FASTEST_PEER}, the whole solve"
_PEERS = {
    "PyHessian": (rivals.pyhessian, rivals.count_pyhessian),
    _FASTEST_PEER: (rivals.eigenthings, rivals.count_eigenthings),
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
    hessian.fast_backward, vector = True, _direction(hessian)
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


@case("probe-product")
def _(bench: Bench) -> Contest:
    size = 16 if bench.device.type == "cpu" else 128
    hessian = first_batch(*untrained(bench, "preact-resnet18", size, size))
    return _products(f"PreActResNet-18, one batch of {size}", hessian, repeats=3)


@case("probe-product-mini", device="cpu")
def _(bench: Bench) -> Contest:
    # On one batch, most of the time would go to paging in the memory that each call starts without.
    title = f"the trained cifar10-mini network, {_BATCHES} batches of 128"
    return _products(title, trained_sample(bench, _BATCHES), repeats=3)


def _repeated(work: Callable[[], Tensor], count: rivals.Count) -> Callable[[], rivals.Count]:
    def products() -> rivals.Count:
        for _ in range(_TIMED_PRODUCTS):
            work()
        return count

    return products


def _against(ratio: float, counts: dict[str, rivals.Count], *names: str) -> Target:
    def judge(found: Measurements) -> Verdict:
        seconds = {n: found[n].median * counts[n].products / _TIMED_PRODUCTS for n in names}
        name = min(seconds, key=lambda each: seconds[each])
        gain = seconds[name] / found[OURS].median
        what = f"{OURS} against {name}, extrapolated to {seconds[name]:.0f} s"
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

    contenders, counts = [Contender(OURS, ours)], {}
    everyone = {_PAPER: (rivals.double_backward, rivals.count_paper), **_PEERS}
    for name, (rival, count) in everyone.items():
        layout = (
            "default layout" if name == _PAPER else _faster_layout(bench, rival, hessian, vector)
        )
        found = count(reference, spectrum)
        counts[name] = found = attrs.evolve(found, settings=f"{found.settings}, {layout}")
        work = _product(rival, hessian, layout, vector)
        contenders.append(Contender(name, _repeated(work, found), work))
        if name == _FASTEST_PEER:
            solve = rivals.solve_eigenthings(hessian, _LAYOUTS[layout], found.products)
            contenders.insert(1, Contender(_WHOLE, solve))

    def describe(result: rivals.Count | Tensor | tuple[Modes, int]) -> str:
        if isinstance(result, Tensor):
            return (
                f"{counts[_FASTEST_PEER].products} products; off by {reference.error(result):.2%}"
            )
        if isinstance(result, rivals.Count):
            return (
                f"{_TIMED_PRODUCTS} of its {result.products} products ({result.settings}); "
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
            f"128, float32. The first two rows are whole solves, ours with its check. The others "
            "time a few products. A rival's count comes from its own solver on a diagonal matrix "
            "with this Hessian's spectrum. On that matrix our search takes "
            f"{rivals.count_ours(spectrum)} products, before the {TOP} of the check."
        ),
        contenders=contenders,
        accuracy=describe,
        targets=[
            _against(20, counts, _PAPER),
            faster(2, _WHOLE),
            _against(2, counts, *(name for name in _PEERS if name != _FASTEST_PEER)),
            _accurate(reference),
        ],
    )
