from unittest import mock

import attrs
import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.config.settings import PrSettings
from pacrobust.core.network import Network
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.evaluation import shortcuts
from pacrobust.evaluation.cpu.layers import FrozenBatchNorm
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.passes import Partial
from pacrobust.evaluation.scoring import Scorer
from tests.small import CPU, network_of, random_split, without_timings

SHAPE = (3, 6, 6)
THREAT = pr.Threat(radius=0.02)
EXACT_PGD = pr.registry.create("attack", "pgd", steps=5, start="none")
IMAGES = torch.from_numpy(random_split(8, SHAPE).read_images())


class Block(nn.Module):
    """A convolution and its batch norm, wired by `route`."""

    def __init__(self, route=lambda self, x: self.norm(self.conv(x)), norm=None):
        super().__init__()
        self.conv, self.norm, self.route = nn.Conv2d(3, 4, 3), norm or nn.BatchNorm2d(4), route

    def forward(self, images):
        return self.route(self, images)


class Through(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(_, inputs):
        return inputs.round()

    @staticmethod
    def backward(_, gradient):
        return gradient


def network_with(block=Block, *, flatten=nn.Flatten, last=nn.Identity):
    def build():
        head = [nn.Linear(64, 3), nn.BatchNorm1d(3, affine=False), last()]
        return nn.Sequential(block(), nn.ReLU(), flatten(), *head)

    return settled(network_of(build).module)


def settled(module):
    """Give every batch norm statistics and weights that a wrong fold would not survive."""
    network = Network(module, pr.Normalization((0.4, 0.5, 0.6), (0.2, 0.3, 0.4)), CPU)
    with torch.no_grad(), Streams(0, CPU).as_global("settle"):
        for layer in module.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.weight.uniform_(-1, 2), layer.bias.normal_(std=0.3)
        for _ in range(30):
            network.train()(torch.rand(16, *SHAPE))
    return network.eval().requires_grad_(False)


def mostly_correct(network, count):
    images = random_split(count, SHAPE).read_images()
    labels = network(torch.from_numpy(images)).argmax(1).numpy()
    labels[::7] = (labels[::7] + 1) % 3
    return SplitSource(pr.Split(images, labels), CPU)


def accuracy(network, source, attack=EXACT_PGD, **more):
    judge = Judge(network, Streams(0, CPU))
    return judge.accuracy(source, attack, THREAT, clean=judge.clean(source).correct, **more)


def answers(model):
    images = (1 - IMAGES).requires_grad_()
    with mock.patch.object(torch, "batch_norm", side_effect=torch.batch_norm) as norm:
        logits = model(images)
    kept = sum(isinstance(layer, FrozenBatchNorm) for layer in model.modules())
    return logits, torch.autograd.grad(logits.logsumexp(1).sum(), images)[0], norm.call_count + kept


def hooked():
    block = Block()
    block.conv.register_forward_hook(lambda _layer, _inputs, output: output.tanh())
    return block


def preactivation():
    model = pr.registry.create("model", "preact-resnet", widths=[8, 8], depths=[1, 1])
    spec = pr.Spec(channels=3, height=6, width=6, classes=3)
    return settled(network_of(lambda: model.build(spec)).module)


def routed(route):
    return lambda: network_with(lambda: Block(route))


@pytest.mark.parametrize(
    ("make", "folds"),
    [
        (network_with, 1),
        (preactivation, 2),
        (routed(lambda b, x: b.norm(b.conv(x)) + b.conv(1 - x)), 1),
        (routed(lambda b, x: b.norm(y := b.conv(x)) + y), 0),
        (routed(lambda b, x: b.norm(b.conv(x)) if x.sum() < 1e9 else b.conv(x)), 0),
        (routed(lambda b, x: b.norm(b.conv(StraightThrough.apply(x)))), 0),
        (lambda: network_with(hooked), 0),
        (lambda: network_with(last=lambda: Through(lambda z: z[: len(z)])), 1),
        (lambda: network_with(flatten=lambda: Through(lambda x: x.view(-1, 64))), 0),
    ],
    ids=["plain", "timm", "reused", "shared", "if", "backward", "hook", "untraceable", "view"],
)
def test_the_search_copy_answers_as_the_network_does_and_folds_what_it_safely_can(make, folds):
    network = make()
    *expected, norms = answers(network)
    *found, norms_left = answers(shortcuts.search_copy(network, IMAGES))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert norms - norms_left == folds
    assert torch.equal(answers(network)[0], expected[0])


@pytest.mark.parametrize("name", ["pgd", "fgsm"])
def test_leaving_broken_images_changes_no_verdict_and_stores_no_loss(name):
    attack = EXACT_PGD if name == "pgd" else pr.registry.create("attack", name)
    network = network_with()
    source = mostly_correct(network, 1100)
    whole = Judge(network, Streams(0, CPU)).attacked(source, attack, THREAT)
    early = accuracy(network, source, attack)
    assert 0.2 < whole.correct.mean() < 0.7
    assert early.correct.tolist() == whole.correct.tolist()
    assert np.isfinite(whole.loss).all()
    assert np.isnan(early.loss).all()


def test_apgd_finds_the_same_images_with_and_without_the_shortcuts():
    network = settled(network_of(lambda: nn.Sequential(nn.Flatten(), nn.Linear(108, 3))).module)
    source, apgd = mostly_correct(network, 100), pr.registry.create("attack", "apgd", steps=10)
    whole = Judge(network, Streams(0, CPU)).attacked(source, apgd, THREAT)
    assert 0.1 < whole.correct.mean() < 0.8
    assert accuracy(network, source, apgd).correct.tolist() == whole.correct.tolist()


@pytest.mark.parametrize(
    "block",
    [
        lambda: Block(norm=nn.BatchNorm2d(4, track_running_stats=False)),
        lambda: Block(lambda b, x: b.conv(x - x.mean(0))),
        lambda: Block(lambda b, x: b.conv(x + torch.rand_like(x) / 50)),
    ],
    ids=["batch-statistics", "centred-on-the-batch", "random"],
)
def test_a_network_that_depends_on_the_batch_or_on_chance_gets_no_shortcut(block):
    network = network_with(block)
    source = mostly_correct(network, 40)
    whole = Judge(network, Streams(0, CPU)).attacked(source, EXACT_PGD, THREAT)
    assert without_timings(accuracy(network, source)) == without_timings(whole)


def test_a_model_that_squeezes_survives_being_left_with_one_image():
    network = network_with(last=lambda: Through(torch.squeeze))
    source = mostly_correct(network, 2)
    whole = Judge(network, Streams(0, CPU)).attacked(source, EXACT_PGD, THREAT)
    assert accuracy(network, source).correct.tolist() == whole.correct.tolist()


@attrs.frozen(kw_only=True)
class StopsOnTheBoundary(pr.Attack):
    """Stops where only rounding could have made the answer wrong."""

    def perturb(self, model, images, labels, threat, *, stop_early=False, **_):
        return torch.full_like(images, 0.5 if stop_early else 0.505)


def test_an_attack_that_stops_at_a_tie_is_run_to_its_end():
    def tied_at_one_half(x):
        return torch.stack([torch.full_like(x[:, 0, 0, 0], 0.5), x[:, 0, 0, 0]], 1)

    source = SplitSource(pr.Split(np.full((2, 1, 1, 1), 0.49, np.float32), np.zeros(2, int)), CPU)
    network = network_of(lambda: Through(tied_at_one_half))
    assert not accuracy(network, source, StopsOnTheBoundary()).correct.any()


def test_a_pooled_attack_resumes_with_the_same_verdicts_and_ticks_for_each_batch():
    network, attack = network_with(), pr.registry.create("attack", "pgd", steps=1)
    source, whole, ticks = mostly_correct(network, 1300), Partial(), []
    expected = accuracy(network, source, attack, partial=whole)
    assert list(map(len, whole.pieces)) == [1024, 276]
    judge = Judge(network, Streams(0, CPU))
    clean = judge.clean(source).correct
    judge.tick = lambda: ticks.append(1)
    resumed = judge.accuracy(source, attack, THREAT, clean=clean, partial=Partial(whole.pieces[:1]))
    assert resumed.correct.tolist() == expected.correct.tolist()
    assert len(ticks) == 2


def test_the_memory_of_an_image_counts_its_activations_and_no_weights():
    wide = nn.Sequential(nn.Flatten(), nn.Linear(108, 5000), nn.ReLU(), nn.Linear(5000, 3))
    held = shortcuts.bytes_per_image(wide.requires_grad_(False), IMAGES)
    assert held == 4 * (5000 + 16 * 108)


def limited(most, block=Block):
    """Return a network that runs out of memory on more than `most` images."""

    def refuse(logits):
        if len(logits) > most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return logits

    return network_with(block, last=lambda: Through(refuse))


def score(network, source, *, losses):
    judge = Judge(network, Streams(0, CPU))
    scorer = Scorer(judge=judge, threat=THREAT, test=source, losses=losses)
    found, attack = scorer.begin(), pr.registry.create("attack", "pgd", steps=2)
    scorer.add_attacks(found, [attack])
    scorer.add_pr(found, PrSettings(radii=(0.1,), draws=3))
    return found


@pytest.mark.parametrize("losses", [True, False])
def test_running_out_of_memory_changes_no_result(losses, caplog):
    source = mostly_correct(limited(999), 150)
    expected, found = (score(limited(most), source, losses=losses) for most in (999, 40))
    assert "32 images at a time" in caplog.text
    assert found.robust.tolist() == expected.robust.tolist()
    assert found.worst_case.loss == pytest.approx(expected.worst_case.loss, abs=1e-4, nan_ok=True)
    assert without_timings(found.pr) == without_timings(expected.pr)
    assert found.warnings == expected.warnings


def test_a_batch_is_not_split_where_that_would_change_the_result():
    def block():
        return Block(norm=nn.BatchNorm2d(4, track_running_stats=False))

    source = mostly_correct(limited(999, block), 100)
    with pytest.raises(torch.OutOfMemoryError):
        Judge(limited(40, block), Streams(0, CPU)).clean(source)
