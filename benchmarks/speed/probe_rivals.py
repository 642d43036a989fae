"""The rivals' Hessian products, and the fewest products in which each solver is within 1%."""

import copy
import statistics
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
import scipy.linalg
import scipy.sparse.linalg
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pacrobust as pr
from benchmarks.speed.probe_sample import TOP, Reference
from pacrobust.core.modes import norm_layers
from pacrobust.curvature.hessian import Hessian

Product = Callable[[Tensor], Tensor]
Batches = list[tuple[Tensor, Tensor]]

WITHIN = 0.01
_CPU = torch.device("cpu")
_SEEDS = (0, 1, 2)
_SHORT = 5000


def model_and_batches(hessian: Hessian, layout: torch.memory_format) -> tuple[nn.Module, Batches]:
    """Return a copy of the network that takes batch statistics in any mode, and the batches."""
    model = copy.deepcopy(hessian.landscape.network).to(memory_format=layout)
    model.layout = layout
    for layer in norm_layers(model):
        layer.running_mean = layer.running_var = None
        layer.track_running_stats = False
    return model, [(each.batch.adversarial, each.batch.labels) for each in hessian.batches]


def _split(vector: Tensor, model: nn.Module) -> list[Tensor]:
    shapes = [parameter.shape for parameter in model.parameters()]
    parts = vector.split([shape.numel() for shape in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


def _join(parts: Any) -> Tensor:
    return torch.cat([part.reshape(-1) for part in parts])


def double_backward(model: nn.Module, batches: Batches) -> Product:
    """Multiply as research scripts do."""
    parameters = list(model.parameters())

    def one(vector: Tensor, images: Tensor, labels: Tensor) -> Tensor:
        loss = F.cross_entropy(model(images), labels)
        gradients = torch.autograd.grad(loss, parameters, create_graph=True)
        return _join(torch.autograd.grad(gradients, parameters, _split(vector, model)))

    return lambda vector: sum(one(vector, *batch) for batch in batches) / len(batches)


def pyhessian(model: nn.Module, batches: Batches) -> Product:
    """Multiply with PyHessian."""
    from pyhessian import hessian

    warnings.filterwarnings("ignore", "Using backward")
    rival = hessian(model, F.cross_entropy, dataloader=batches, cuda=batches[0][0].is_cuda)
    return lambda vector: _join(rival.dataloader_hv_product(_split(vector, model))[1])


def eigenthings(model: nn.Module, batches: Batches, method: Any = "autograd") -> Product:
    """Multiply with hessian-eigenthings."""
    return _eigenthings_operator(model, batches, method).matvec


def solve_eigenthings(
    hessian: Hessian, layout: torch.memory_format, steps: int
) -> Callable[[], Tensor]:
    """Return hessian-eigenthings' whole solve for the top eigenvalues, in so many steps."""
    from hessian_eigenthings.algorithms.lanczos import lanczos

    operator = _eigenthings_operator(*model_and_batches(hessian, layout), "autograd")
    settings = {"k": TOP, "max_iter": steps, "reorthogonalize": True, "which": "LA", "seed": 0}
    return lambda: lanczos(operator, **settings).eigenvalues


def _eigenthings_operator(model: nn.Module, batches: Batches, method: Any) -> Any:
    from hessian_eigenthings import HessianOperator

    def loss(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
        return F.cross_entropy(model(batch[0]), batch[1])

    return HessianOperator(model, batches, loss, method=method)


def curvlinops(model: nn.Module, batches: Batches) -> Product:
    """Multiply with curvlinops."""
    from curvlinops import HessianLinearOperator

    operator = HessianLinearOperator(
        model, nn.CrossEntropyLoss(), list(model.parameters()), batches, check_deterministic=False
    )
    return lambda vector: operator @ vector


@attrs.frozen
class Count:
    """What a solver takes on the stand-in, and its worst relative error there."""

    products: int
    error: float
    settings: str


@attrs.define
class Diagonal:
    """The stand-in, which counts its products."""

    spectrum: Tensor
    products: int = 0
    device = _CPU
    dtype = torch.float32

    @property
    def size(self) -> int:
        return len(self.spectrum)

    def __call__(self, vectors: Tensor) -> Tensor:
        self.products += vectors.numel() // self.size
        return vectors * self.spectrum


def _best(counts: Iterator[Count]) -> Count:
    """Return the cheapest that is accurate, or else the most accurate."""
    return min(counts, key=lambda count: (max(count.error, WITHIN), count.products))


def _median(counts: Iterator[Count]) -> Count:
    return sorted(counts, key=lambda count: count.products)[len(_SEEDS) // 2]


def _shortened(spectrum: Tensor) -> Tensor:
    """Drop the eigenvalues nearest to 0, which only makes a solver's work easier."""
    return spectrum[spectrum.abs().argsort(descending=True)[:_SHORT]]


def count_ours(spectrum: Tensor) -> int:
    """Return our default search's products, to compare with its count on the real Hessian."""

    def once(seed: int) -> int:
        operator, generator = Diagonal(spectrum), torch.Generator().manual_seed(seed)
        pr.registry.create("estimator", "lanczos").solve(operator, TOP, generator=generator)
        return operator.products

    return int(statistics.median(map(once, _SEEDS)))


def count_paper(reference: Reference, spectrum: Tensor) -> Count:
    """Run power iteration with 30 products for each eigenvalue."""
    operator, generator = Diagonal(_shortened(spectrum)), torch.Generator().manual_seed(0)
    values = pr.registry.create("estimator", "power").solve(operator, TOP, generator=generator)
    return Count(operator.products, reference.error(values.values), "30 for each eigenvalue")


def count_eigenthings(reference: Reference, spectrum: Tensor) -> Count:
    """Stop its Lanczos at the first step within 1%, which only one who knows the answer can."""
    from hessian_eigenthings.algorithms.lanczos import lanczos_tridiagonal
    from hessian_eigenthings.operators import LambdaOperator

    def once(seed: int) -> Count:
        start = torch.randn(len(spectrum), generator=torch.Generator().manual_seed(seed))
        operator = LambdaOperator(Diagonal(spectrum), len(spectrum))
        run = lanczos_tridiagonal(operator, start, len(reference.values))
        alphas, betas = run.alphas.double().numpy(), run.betas.double().numpy()

        def after(steps: int) -> Count:
            values = scipy.linalg.eigvalsh_tridiagonal(alphas[:steps], betas[: steps - 1])
            return Count(steps, reference.error(values[-TOP:]), f"max_iter={steps}")

        return _best(map(after, range(TOP, len(alphas) + 1)))

    return _median(map(once, _SEEDS))


def count_scipy(reference: Reference, spectrum: Tensor) -> Count:
    """Try ARPACK's basis size and tolerance on a grid."""
    values = _shortened(spectrum).numpy()

    def run(seed: int, basis: int, tolerance: float) -> Count:
        counted = Diagonal(torch.from_numpy(values))
        operator = scipy.sparse.linalg.LinearOperator(
            (len(values),) * 2, lambda v: counted(torch.from_numpy(v)).numpy(), dtype=np.float32
        )
        start = np.random.default_rng(seed).normal(size=len(values)).astype(np.float32)
        found = scipy.sparse.linalg.eigsh(
            operator, TOP, which="LA", v0=start, ncv=basis, tol=tolerance
        )[0]
        return Count(counted.products, reference.error(found), f"ncv={basis}, tol={tolerance}")

    grid = [(basis, tolerance) for basis in range(40, 101, 4) for tolerance in (1, 0.03, 0.003)]
    return _median(_best(run(seed, *point) for point in grid) for seed in _SEEDS)


def count_pyhessian(reference: Reference, spectrum: Tensor) -> Count:
    """Try its power iteration's tolerance on a ladder."""
    from pyhessian import hessian

    def run(tolerance: float) -> Count:
        counted = Diagonal(_shortened(spectrum))

        def multiply(parts: list[Tensor]) -> tuple[float, list[Tensor]]:
            product = counted(parts[0])
            return float(product.flatten() @ parts[0].flatten()), [product]

        rival = hessian(nn.Linear(counted.size, 1, bias=False), None, dataloader=[], cuda=False)
        rival.dataloader_hv_product = multiply
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            found = rival.eigenvalues(maxIter=300, tol=tolerance, top_n=TOP)[0]
        return Count(counted.products, reference.error(found), f"tol={tolerance}")

    return _best(map(run, (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5)))
