"""The frozen batches that every probe contender gets, and their converged spectrum."""

import hashlib
import itertools
import sys
from pathlib import Path

import attrs
import numpy as np
import scipy.linalg
import torch
from numpy.typing import NDArray
from torch import Tensor

import pacrobust as pr
from benchmarks.speed.harness import Bench
from pacrobust.assembly.trainers import threat_of
from pacrobust.core.feed import Feed
from pacrobust.core.network import Network, build_network
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import Landscape

TOP = 20
BATCH_SIZE = 128
_CACHE = Path("runs/speed")
_CONVERGED = 1e-4
_MOST_STEPS = 300


def trained_sample(bench: Bench, batches: int) -> Hessian:
    """Return the Hessian of the trained network's own loss, without weight decay."""
    trained = bench.trained()
    streams = Streams(0, bench.device)
    feed = Feed(SplitSource(trained.snapshot.splits.train, bench.device), BATCH_SIZE, streams)
    context = pr.Context(threat=threat_of(trained.config), generator=streams.on_device("context"))
    landscape = Landscape(trained.snapshot.network, trained.config.method, context, streams)
    sample = itertools.islice(feed.reshuffled("probe"), batches)
    return Hessian(landscape, [landscape.freeze(b, "hessian", i) for i, b in enumerate(sample)], 0)


def untrained(bench: Bench, model: str, images: int, batch_size: int) -> tuple[Network, Feed]:
    """Return a model at its initialisation, and random images of CIFAR-10's shape."""
    spec, streams = pr.Spec(channels=3, height=32, width=32, classes=10), Streams(0, bench.device)
    built = pr.registry.create("model", model)
    network = build_network(built, spec, pr.Normalization(), streams, "float32")
    pixels = np.random.default_rng(0).integers(0, 256, (images, 3, 32, 32), np.uint8)
    split = pr.Split(pixels, np.arange(images) % 10)
    return network, Feed(SplitSource(split, bench.device), batch_size, streams)


def first_batch(network: Network, feed: Feed) -> Hessian:
    """Return the Hessian of the clean loss on one batch."""
    method = pr.registry.create("method", "standard")
    landscape = Landscape(network, method, context_of(feed), feed.streams)
    return Hessian(landscape, [landscape.freeze(next(feed.epoch(0)))], 0)


def context_of(feed: Feed) -> pr.Context:
    """Return what a method is told, at the usual radius."""
    return pr.Context(threat=pr.Threat(radius=8 / 255), generator=feed.streams.on_device("context"))


@attrs.frozen(eq=False)
class Reference:
    """A long Lanczos run with exact products, largest Ritz value first.

    Attributes:
        values: The Ritz values.
        shares: The share of the whole spectrum that each stands for (Gauss quadrature).
        residuals: ‖Hv − θv‖/|θ| for each.
    """

    values: NDArray[np.float64]
    shares: NDArray[np.float64]
    residuals: NDArray[np.float64]

    def error(self, found: object) -> float:
        """Return the largest relative error among the top eigenvalues."""
        return float(abs(np.sort(found)[::-1] / self.values[:TOP] - 1).max())

    def stand_in(self, size: int) -> Tensor:
        """Return a whole spectrum with these top eigenvalues and this density, largest first.

        A solver with a Gaussian start sees nothing of a matrix but its spectrum, so it takes as
        many products on this diagonal as on the Hessian.
        """
        known = int(np.argmax(self.residuals > 1e-2))
        counts = self.shares[known:] * size
        counts = np.maximum(counts, 1)  # each Ritz value proves an eigenvalue
        counts[counts.argmax()] += size - known - counts.sum()
        centres = np.cumsum(counts) - counts / 2
        rest = np.interp(np.arange(size - known) + 0.5, centres, self.values[known:])
        return torch.tensor(np.concatenate([self.values[:known], rest]), dtype=torch.float32)


def reference_of(hessian: Hessian) -> Reference:
    """Solve once for these weights and images, and keep the answer."""
    digest = hashlib.sha256()
    images = [frozen.batch.adversarial for frozen in hessian.batches]
    for tensor in (*hessian.landscape.parameters, *images):
        digest.update(tensor.detach().cpu().contiguous().numpy().tobytes())
    path = _CACHE / f"spectrum-{hessian.device.type}-{digest.hexdigest()[:16]}.npy"
    if not path.exists():
        print(f"  solving for the reference, to be kept in {path}", file=sys.stderr)
        solved = np.stack(attrs.astuple(_solve(hessian)))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, solved)
    return Reference(*np.load(path))


def _solve(hessian: Hessian) -> Reference:
    """Run textbook Lanczos with a float64 basis and no restarts. It shares no solver with us."""
    start = torch.randn(hessian.size, generator=torch.Generator().manual_seed(1)).double()
    basis = torch.empty(_MOST_STEPS + 1, hessian.size, dtype=torch.float64)
    basis[0], diagonal, beside = start / start.norm(), [], []
    for step in range(_MOST_STEPS):
        product = hessian(basis[step, None].float().to(hessian.device))[0].cpu().double()
        diagonal.append(float(product @ basis[step]))
        for _ in range(2):
            product -= (basis[: step + 1] @ product) @ basis[: step + 1]
        values, vectors = scipy.linalg.eigh_tridiagonal(diagonal, beside)
        beside.append(float(product.norm()))
        basis[step + 1] = product / beside[-1]
        residuals = abs(beside[-1] * vectors[-1] / values)[::-1]
        if step > TOP and residuals[: TOP + 1].max() < _CONVERGED:
            return Reference(values[::-1], vectors[0, ::-1] ** 2, residuals)
    raise RuntimeError(f"The reference did not converge in {_MOST_STEPS} products.")
