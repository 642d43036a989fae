"""Each fast path against the answer that it must leave unchanged."""

import copy

import attrs
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import pacrobust as pr
from pacrobust.core.network import Network
from pacrobust.curvature import differences
from pacrobust.curvature.differences import Differences
from pacrobust.curvature.hessian import Hessian
from pacrobust.curvature.landscape import Landscape
from pacrobust.curvature.modes import find_modes
from pacrobust.curvature.relu_masks import BitMask
from tests.small import context_of, feed_of, network_of, random_split

DECAY = 0.01
SPEC = pr.Spec(channels=2, height=6, width=6, classes=3)


class Layers(nn.Module):
    """Strides, groups, biases, a tied, a computed and a frozen weight, and each form of ReLU."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(2, 4, (3, 2), stride=(2, 1), padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.tied = nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2, bias=False)
        self.scaled = nn.Parameter(torch.randn(4, 4, 1, 1))
        self.frozen = nn.Conv2d(4, 4, 1).requires_grad_(False)
        self.same = nn.Conv2d(4, 4, 1, padding="same")
        self.head = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.SiLU(), nn.Linear(5, 3))
        self.unused = nn.Parameter(torch.ones(2))
        for norm in (self.norm, self.head[1]):
            nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
        self.norm.weight.data[0] = 0

    def forward(self, images):
        features = F.relu(self.norm(self.stem(images)), inplace=True)
        features = features + self.tied(self.tied(features).relu())
        features = F.conv2d(self.frozen(features), self.scaled * self.scaled.tanh()).relu_()
        return self.head(torch.relu(self.same(features)).mean((2, 3)))


def around(*middle):
    return lambda: nn.Sequential(
        nn.Conv2d(2, 3, 2, 3), nn.BatchNorm2d(3), nn.ReLU(), *middle, nn.Flatten(), nn.LazyLinear(3)
    )


def hessian_of(build, method="pgd-at", statistics="batch", images=14, device="cpu"):
    def built():
        module = build()
        module(torch.rand(4, 2, 6, 6))
        return module

    network = network_of(built).use_fast_layout(SPEC)
    method = pr.registry.create("method", method) if isinstance(method, str) else method
    feed = feed_of(random_split(images, (2, 6, 6)), 10)
    if device != "cpu":
        network = Network(network.module, pr.Normalization(), torch.device(device, 0))
        source = type(feed.source)(random_split(images, (2, 6, 6)), network.device)
        feed = type(feed)(source, 10, type(feed.streams)(0, network.device))
    landscape = Landscape(network, method, context_of(), feed.streams, statistics)
    return Hessian(landscape, [landscape.freeze(b, i) for i, b in enumerate(feed.epoch(0))], DECAY)


def in_float64(hessian):
    hessian.landscape.network.double()
    (frozen,) = hessian.batches
    images = {name: getattr(frozen.batch, name).double() for name in ("images", "adversarial")}
    doubled = attrs.evolve(frozen, batch=attrs.evolve(frozen.batch, **images))
    return Hessian(hessian.landscape, [doubled], DECAY)


def by_torch(hessian, vectors):
    plain = copy.copy(hessian)
    plain.fast_backward = False
    return plain(vectors)


def directions(hessian, count=3):
    vectors = torch.randn(count, hessian.size, generator=torch.Generator().manual_seed(0))
    return vectors.to(hessian.device)


def error(found, expected):
    return float(((found - expected).norm(dim=1) / expected.norm(dim=1)).max())


def modes_of(hessian, products, top=5, accepted=0.01, **options):
    solver = pr.registry.create("estimator", "lanczos", products=products, **options)
    generator = torch.Generator(hessian.device).manual_seed(0)
    return find_modes(hessian, solver, top, generator, accepted)


def check_against_dense(hessian, modes, tolerance=0.01):
    matrix = by_torch(hessian, torch.eye(hessian.size, device=hessian.device)).cpu().double()
    expected = torch.linalg.eigvalsh(matrix).flip(0)[: len(modes.eigenvalues)]
    assert modes.eigenvalues == pytest.approx(expected.numpy(), rel=1e-3)
    vectors, values = modes.vectors.cpu().double(), torch.from_numpy(modes.eigenvalues)
    residuals = (vectors @ matrix - values[:, None] * vectors).norm(dim=1) / values.abs()
    assert modes.residuals == pytest.approx(residuals.numpy(), rel=0.01, abs=2e-5)
    assert modes.residuals.max() <= tolerance


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("statistics", ["batch", "running"])
@pytest.mark.parametrize("method", ["pgd-at", "trades", "mart"])
def test_the_fast_double_backward_and_differences_give_torchs_products(method, statistics, device):
    hessian = in_float64(hessian_of(Layers, method, statistics, 10, device))
    assert hessian.fast_backward == (device == "cpu")
    hessian.fast_backward, vectors = True, directions(hessian).double()
    expected = by_torch(hessian, vectors)
    assert error(hessian(vectors), expected) < 1e-9
    assert hessian.fast_backward
    assert error(Differences.of(hessian, 0)(vectors), expected) < 1e-3


class Checkpointed(nn.Conv2d):
    def forward(self, features):
        def work(inputs):
            return nn.Conv2d.forward(self, inputs).relu()

        return checkpoint(work, features, use_reentrant=False)


def smooth():
    return nn.Sequential(nn.Conv2d(2, 3, 2, 6), nn.Tanh(), nn.Flatten())


class GradientPenalty(pr.Method):
    def loss(self, model, batch):
        images = batch.images.clone().requires_grad_()
        losses = batch.cross_entropy(model(images))
        (slope,) = torch.autograd.grad(losses.sum(), images, create_graph=True)
        return losses + slope.square().sum((1, 2, 3))


@pytest.mark.parametrize(
    ("build", "method"),
    [(smooth, GradientPenalty()), (lambda: around(Checkpointed(3, 3, 1))(), "standard")],
    ids=["gradient penalty", "checkpoint"],
)
def test_a_loss_that_the_rules_cannot_serve_is_left_to_torch(build, method):
    hessian = hessian_of(build, method, images=10)
    vectors = directions(hessian)
    assert torch.equal(by_torch(hessian, vectors), hessian(vectors))
    check_against_dense(hessian, modes_of(hessian, "differences", 1))


@attrs.frozen(kw_only=True)
class Weighted(pr.Method):
    weigh: object

    def loss(self, model, batch):
        logits = model(batch.images)
        return batch.cross_entropy(logits) * self.weigh(logits)


@pytest.mark.parametrize(
    ("build", "method"),
    [
        (around(nn.MaxPool2d(2)), "standard"),
        (around(nn.LeakyReLU()), "standard"),
        (around(), Weighted(weigh=lambda logits: logits.detach().softmax(1)[:, 0])),
        (around(), Weighted(weigh=lambda logits: 1 + (logits[:, 0] > 0))),
        (around(), Weighted(weigh=lambda logits: 1 + logits.max(1)[1])),
    ],
    ids=["max pool", "leaky", "detach", "comparison", "indices"],
)
def test_a_loss_with_other_kinks_is_solved_with_exact_products(build, method):
    hessian = hessian_of(build, method, images=10)
    assert Differences.of(hessian, 0) is None
    found, expected = (modes_of(hessian, kind, 2) for kind in ("differences", "exact"))
    assert torch.equal(found.vectors, expected.vectors)


@pytest.mark.parametrize("shape", [(3, 5, 2, 7), (1, 1, 1, 1), (4, 8, 2, 2)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_mask_keeps_each_unit_in_one_bit(shape, layout):
    passing = torch.rand(shape, generator=torch.Generator().manual_seed(0)) > 0.4
    packed = BitMask.of(passing.contiguous(memory_format=layout))
    assert torch.equal(packed.mask(torch.float32), passing.float())
    assert packed.bits.nbytes == -(-passing.numel() // 8)


def test_masks_that_are_found_anew_give_the_same_bits_and_the_weights_come_back(monkeypatch):
    hessian = hessian_of(around(nn.Dropout(0.3)))
    before = [parameter.clone() for parameter in hessian.landscape.parameters]
    kept = Differences.of(hessian, 0)(directions(hessian))
    monkeypatch.setattr(differences, "_BATCHES_IN_A_GRAPH", 1)
    assert torch.equal(Differences.of(hessian, 0)(directions(hessian)), kept)
    assert error(kept, by_torch(hessian, directions(hessian))) < 0.01
    assert all(map(torch.equal, before, hessian.landscape.parameters))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_search_by_differences_finds_the_dense_hessians_modes(device, caplog):
    caplog.set_level("DEBUG", "pacrobust")
    hessian = hessian_of(around(), device=device)
    modes, again = (modes_of(hessian, "differences") for _ in range(2))
    assert "exact products" not in caplog.text
    check_against_dense(hessian, modes)
    assert device != "cpu" or torch.equal(modes.vectors, again.vectors)


@pytest.mark.parametrize("products", ["exact", "differences"])
def test_a_search_from_the_gradient_finds_the_dense_hessians_modes(products):
    hessian, starts = hessian_of(around()), []

    class Watching(type(pr.registry.create("estimator", "lanczos"))):
        def solve_from(self, operator, top, start, *, generator):
            starts.append(start.clone())
            return super().solve_from(operator, top, start, generator=generator)

    modes = find_modes(
        hessian, Watching(products=products), 3, torch.Generator(), from_gradient=True
    )
    check_against_dense(hessian, modes)
    landscape = hessian.landscape
    with landscape.measuring():
        loss = torch.cat([landscape.losses(frozen) for frozen in hessian.batches]).mean()
    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, landscape.parameters)])
    torch.testing.assert_close(starts, [gradient])


def test_in_tf32_alternating_steps_cancel_the_bend_that_batches_share(simulated, monkeypatch):
    one = hessian_of(around(), "standard", images=10, device="cuda")
    hessian = Hessian(one.landscape, list(one.batches) * 4, DECAY)
    vector = hessian(directions(hessian, 1))
    exact, hessian.landscape.tf32 = hessian(vector), True
    assert 0 < error(hessian(vector), exact) < 0.005
    monkeypatch.setattr(differences, "_LARGEST_ERROR", 1)
    monkeypatch.setattr(differences, "_LONGER_STEPS", (0.02,))
    monkeypatch.setattr(differences, "_STEPS", ())
    alternating = error(Differences.of(hessian, 0)(vector), exact)
    monkeypatch.setattr(differences, "_multiples", lambda count, tf32: [1.0] * count)
    assert 4 * alternating < error(Differences.of(hessian, 0)(vector), exact)


def spoil(monkeypatch, hessian, size):
    """Add a fixed symmetric error to the differences, after they have passed their trial."""
    noise = directions(hessian, hessian.size)
    noise, multiply = (noise + noise.T) * size / (2 * hessian.size) ** 0.5, Differences.__call__
    monkeypatch.setattr(Differences, "__call__", lambda self, v: multiply(self, v) + v @ noise)


@pytest.mark.parametrize(("size", "solves_again"), [(0.04, False), (5.0, True)])
def test_poor_differences_are_corrected_or_dropped(monkeypatch, caplog, size, solves_again):
    caplog.set_level("DEBUG", "pacrobust")
    hessian = hessian_of(around())
    spoil(monkeypatch, hessian, size)
    modes = modes_of(hessian, "differences", 4)
    assert ("exact products" in caplog.text) == solves_again
    check_against_dense(hessian, modes)
    halves = (hessian.batches[:1], hessian.batches[1:])
    first, second = (by_torch(Hessian(hessian.landscape, h, 0), modes.vectors) for h in halves)
    spread = ((first - second) * modes.vectors).sum(1).abs()
    assert modes.spread == pytest.approx(spread.numpy(), rel=1e-3, abs=1e-4)


def test_every_mode_of_a_model_can_be_asked_for():
    hessian = hessian_of(lambda: nn.Sequential(nn.AvgPool2d(6), nn.Flatten(), nn.Linear(2, 3)))
    check_against_dense(hessian, modes_of(hessian, "differences", hessian.size))


def test_the_default_takes_differences_only_where_they_are_measured_to_pay():
    def accepts(size=10**6, device="cpu", name="lanczos", **options):
        operator = type("Shape", (), {"size": size, "device": torch.device(device)})
        return pr.registry.create("estimator", name, **options).accepts_approximation(operator)

    assert accepts()
    assert accepts(device="cuda", products="differences")
    refusals = [{"size": 99}, {"device": "cuda"}, {"tolerance": 1e-5}, {"max_products": 9}]
    assert not np.any([accepts(**each) for each in (*refusals, {"name": "power"})])
