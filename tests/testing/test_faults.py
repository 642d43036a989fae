"""Each check fails on a component with the fault that it is for, and names the remedy."""

import itertools
import socket

import attrs
import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.testing import check

SPEC = pr.Spec(channels=3, height=8, width=8, classes=7)
TICKS = itertools.count()


def variant(base, **members):
    return type("Variant", (base,), members)()


def fails(component, name, *phrases):
    report = check(component, spec=SPEC)
    assert name in report.failed, report
    assert all(phrase in report.failed[name] for phrase in phrases), report
    with pytest.raises(AssertionError, match=f"FAILED   {name}"):
        report.require(allow_skips=True)


def doing(effect, base, function):
    """Return a sound component that also calls `effect` with one function's arguments."""

    def wrapped(self, *arguments, **keywords):
        effect(*arguments)
        return getattr(base, function)(self, *arguments, **keywords)

    return variant(base, **{function: wrapped})


class HiddenSquare(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        ctx.save_for_backward(values)
        return values.square()

    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.saved_tensors[0].detach() * gradient


class SoundSquare(HiddenSquare):
    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.saved_tensors[0] * gradient


class RefusingSquare(HiddenSquare):
    @staticmethod
    def backward(ctx, gradient):
        if torch.is_grad_enabled():
            raise NotImplementedError("no double backward")
        return HiddenSquare.backward(ctx, gradient)


class Plain(pr.Method):
    def loss(self, model, batch):
        return batch.cross_entropy(model(batch.adversarial))


class Still(pr.Attack):
    def perturb(self, model, images, labels, threat, **how):
        return images.detach().clone()


class Linear(pr.Model):
    def build(self, spec):
        return nn.Sequential(nn.Flatten(), nn.Linear(192, spec.classes))


class Exact(pr.Estimator):
    def solve(self, operator, top, *, generator):
        values, vectors = torch.linalg.eigh(
            operator(torch.eye(operator.size, dtype=operator.dtype))
        )
        return pr.Eigenpairs(values.flip(0)[:top], vectors.T.flip(0)[:top])


def split(seed, scale=1, first=0, groups=None):
    images = np.random.default_rng(seed).random((20, 1, 2, 2), np.float32) * scale
    return pr.Split(images, np.arange(20) % 2 + first, groups)


class Noise(pr.Dataset):
    def load(self, root):
        return pr.Data(train=split(0), test=split(1), classes=("a", "b"))


def loss_of(function):
    return variant(Plain, loss=lambda _, model, batch: function(model(batch.images), batch))


def points_of(function):
    return variant(Still, perturb=lambda _, m, x, y, threat, **how: function(x, threat, how))


def ending_in(function):
    """Return a model whose last layer is `function`; it owns a random tensor, `offset`."""

    class Last(nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = torch.rand(7)

        def forward(self, logits):
            return function(logits, self)

    return variant(Linear, build=lambda _, spec: Linear().build(spec).append(Last()))


def data_with(**changes):
    return variant(Noise, load=lambda _, root: attrs.evolve(Noise().load(root), **changes))


def pairs_of(function):
    def solve(_, operator, top, *, generator):
        pairs = Exact().solve(operator, operator.size, generator=generator)
        return pr.Eigenpairs(*function(pairs.values, pairs.vectors, top))

    return variant(Exact, solve=solve)


@pytest.mark.parametrize(
    "component",
    [
        *(Plain(), Still(), Linear(), Exact(), Noise()),
        ending_in(lambda z, _: z + SoundSquare.apply(z)),
    ],
)
def test_the_components_pass_without_their_faults(component):
    check(component, spec=SPEC).require()


@pytest.mark.parametrize(
    ("hint", "default", "value", "phrase"),
    [
        (object, len, len, "cannot be written to"),
        (int, 0.5, 0.5, "Expected a whole number"),
        (int | None, 3, None, "comes back from a run's config as 3"),
    ],
)
def test_options_that_a_config_would_lose(hint, default, value, phrase):
    cls = attrs.make_class(
        "Odd", {"x": attrs.field(default=default, type=hint)}, (Exact,), frozen=True
    )
    fails(cls(x=value), "options", phrase)


@pytest.mark.parametrize(
    ("loss", "name", "phrase"),
    [
        (lambda z, b: b.cross_entropy(z).mean(), "shapes", "reduction='none'"),
        (lambda z, b: b.cross_entropy(z) / (len(b) - 1), "shapes", "not finite on a batch of 1"),
        (lambda z, b: b.cross_entropy(z + torch.rand(7)), "determinism", "into perturb"),
        (lambda z, b: 0 * b.cross_entropy(z), "gradients", "no gradient"),
        (lambda z, b: (0 * z).sqrt().sum(1), "gradients", "not finite"),
        (lambda z, b: RefusingSquare.apply(z).sum(1), "second derivatives", "product failed"),
        (lambda z, b: HiddenSquare.apply(z).sum(1), "second derivatives", "finite difference"),
        (lambda z, b: b.cross_entropy(z).detach(), "second derivatives", "does not depend"),
    ],
)
def test_faulty_losses(loss, name, phrase):
    fails(loss_of(loss), name, phrase)


@pytest.mark.parametrize(
    ("function", "effect", "name", "phrase"),
    [
        ("perturb", lambda m, b, c: b.images.mul_(0.5), "side effects", "its input"),
        ("perturb", lambda m, b, c: m.eval(), "side effects", "flags"),
        ("perturb", lambda m, b, c: m(b.images), "side effects", "context.statistics"),
        ("perturb", lambda m, b, c: m(b.images).sum().backward(), "side effects", "gradients"),
        ("perturb", lambda m, b, c: torch.rand(1), "side effects", "context.generator"),
        ("backward", lambda m, b, c: m(b.images), "side effects", "buffers 2 times"),
        (
            "backward",
            lambda m, b, c: next(m.parameters()).data.add_(c.epoch).sub_(c.epoch),
            "side effects",
            "Restore them from a copy",
        ),
        ("perturb", lambda m, b, c: c.state.update(x=np.ones(1)), "resume", "holds a ndarray"),
    ],
)
def test_methods_with_side_effects(function, effect, name, phrase):
    fails(doing(effect, Plain, function), name, phrase)


def test_a_method_that_hides_state_does_not_resume():
    def perturb(self, model, batch, context):
        model.visits = getattr(model, "visits", 0) + 1
        return batch.with_adversarial(batch.images * (1 - 0.01 * model.visits))

    report = check(variant(Plain, perturb=perturb))
    assert list(report.failed) == ["resume"]
    assert "context.state" in report.failed["resume"]


def test_a_method_that_trains_on_another_loss_than_its_own():
    awp = type(pr.registry.create("method", "awp"))
    doubled = type("Doubled", (awp,), {"loss": lambda _, m, b: 2 * Plain().loss(m, b)})
    fails(doubled(base="standard"), "gradients", "Call self.loss in backward")


@pytest.mark.parametrize(
    ("points", "name", "phrase"),
    [
        (lambda x, t, _: (x + 2 * t.radius).clamp(0, 1), "linf ball", "left the ball"),
        (lambda x, t, _: (x + t.radius).clamp(0, 1), "l2 ball", "threat.project"),
        (lambda x, t, _: x + t.radius, "linf ball", "outside [0, 1]"),
        (lambda x, t, _: x.double(), "linf ball", "float32"),
        (lambda x, t, _: t.project(torch.rand_like(x), x), "determinism", "generator="),
    ],
)
def test_faulty_points_of_attacks_and_methods(points, name, phrase):
    fails(points_of(points), name, phrase)

    def perturb(_, model, batch, context):
        return batch.with_adversarial(points(batch.images, context.threat, {}))

    fails(variant(Plain, perturb=perturb), name, phrase)


def test_an_attack_that_leaves_the_ball_only_in_training():
    fails(points_of(lambda x, t, how: 1 - x if how.get("objective") else x), "training", "ball")


@pytest.mark.parametrize(
    ("effect", "phrase"),
    [
        (lambda m, x, y, t: x.requires_grad_(), "its input"),
        (lambda m, x, y, t: m.zero_grad(), "gradients"),
        (lambda m, x, y, t: m.requires_grad_(False), "flags"),
        (lambda m, x, y, t: (m.train()(x), m.eval()), "buffers"),
        (lambda m, x, y, t: next(m.parameters()).data.mul_(2), "weights"),
        (lambda m, x, y, t: np.random.rand(), "global random generator"),  # noqa: NPY002
    ],
)
def test_attacks_with_side_effects(effect, phrase):
    fails(doing(effect, Still, "perturb"), "side effects", phrase)


def test_an_attack_that_gives_up_a_misclassified_point():
    pgd = pr.registry.create("attack", "pgd")
    forgetful = doing(
        lambda *given: pgd.perturb(*given, generator=torch.Generator()), Still, "perturb"
    )
    fails(forgetful, "keeps successes", "overstates robustness")


@pytest.mark.parametrize(
    ("last", "name", "phrase"),
    [
        (lambda z, _: z[:, :5], "shapes", "Take every size from the spec"),
        (lambda z, _: z.squeeze(), "shapes", "Give squeeze a dimension"),
        (lambda z, _: z.softmax(1), "shapes", "Remove its last softmax"),
        (lambda z, _: nn.functional.dropout(z), "eval mode", "self.training"),
        (lambda z, _: z - z.mean(0), "eval mode", "depend on its batch"),
        (lambda z, _: z.round(), "input gradients", "look robust"),
        (lambda z, _: HiddenSquare.apply(z), "second derivatives", "finite difference"),
        (lambda z, layer: z + layer.offset, "resume", "registered buffer"),
    ],
)
def test_faulty_models(last, name, phrase):
    fails(ending_in(last), name, phrase)


def test_models_that_ignore_the_seed():
    fails(doing(lambda _: torch.manual_seed(0), Linear, "build"), "determinism", "seeds torch")
    drifting = doing(lambda _: torch.rand(next(TICKS)), Linear, "build")
    fails(drifting, "determinism", "two different sets of weights")


@pytest.mark.parametrize(
    ("changes", "name", "phrase"),
    [
        ({"train": split(0, scale=255)}, "ranges and labels", "Divide by 255"),
        ({"test": split(1, first=1)}, "ranges and labels", "need 0 to 1"),
        ({"extra": {"more": split(2, scale=-1)}}, "ranges and labels", "The more split"),
        ({"train": split(0, first=1), "classes": tuple("abc")}, "description", "from 0"),
        ({"normalization": pr.Normalization(120, 60)}, "description", "on that scale"),
        ({"augment": "flip"}, "description", "Give a tuple"),
        ({"test": split(0)}, "separate splits", "20 of 20 test images"),
        (
            {"train": split(0, groups=np.arange(20)), "test": split(1, groups=np.arange(19, 39))},
            "separate splits",
            "Split by group",
        ),
    ],
)
def test_faulty_data(changes, name, phrase):
    fails(data_with(**changes), name, phrase)


def test_faulty_loading():
    def load(_, root):
        return attrs.evolve(Noise().load(root), train=split(2 + next(TICKS)))

    fails(variant(Noise, load=load), "determinism", "Sort listings")
    fails(doing(lambda _: torch.rand(1), Noise, "load"), "determinism", "generator of your own")
    reader = doing(lambda root: (root / "absent").read_bytes(), Noise, "load")
    fails(reader, "missing files", "MissingDataError")


def distinct(values, vectors, top):
    repeats = torch.cat([torch.tensor([False]), values.diff().abs() < 1e-4])
    order = repeats.int().argsort(stable=True)[:top]
    return values[order], vectors[order]


def magnitudes(values, vectors, top):
    order = values.abs().argsort(descending=True)[:top]
    return values[order].abs(), vectors[order]


@pytest.mark.parametrize(
    ("pairs", "name", "phrase"),
    [
        (lambda w, v, k: (w[:k], v[:k].T), "shapes", "vectors as rows"),
        (lambda w, v, k: (w[-k:], v[-k:]), "decaying spectrum", "are 10, 6, 3.6"),
        (lambda w, v, k: (w[:k].flip(0), v[:k]), "decaying spectrum", "same order"),
        (distinct, "repeated eigenvalues", "are 5, 5, 5, 3"),
        (magnitudes, "negative eigenvalues", "found 9, 5"),
        (lambda w, v, k: (w[:k], v[:k] * (w[:k, None] > 1e-3)), "low rank", "not orthonormal"),
        (lambda w, v, k: (w[:k] + next(TICKS), v[:k]), "determinism", "two different"),
    ],
)
def test_faulty_estimators(pairs, name, phrase):
    fails(pairs_of(pairs), name, phrase)


def test_missing_data_is_skipped_and_not_downloaded():
    def load(_, root):
        raise pr.MissingDataError("Put images.npz there.")

    report = check(variant(Noise, load=load, download=lambda *_: pytest.fail("It downloaded.")))
    assert len(report.skipped) == 4
    assert all("Put images.npz there." in reason for reason in report.skipped.values())
    report.require(allow_skips=True)
    with pytest.raises(AssertionError, match="skipped"):
        report.require()


def test_a_model_that_would_download_is_skipped():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        report = check(doing(lambda _: socket.create_connection(address).close(), Linear, "build"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "never download" in report.skipped["shapes"]


def test_a_declined_norm_is_skipped():
    def decline(model, images, labels, threat):
        if threat.norm == "l2":
            raise pr.InputError("L∞ only.")

    assert list(check(doing(decline, Still, "perturb")).skipped) == ["l2 ball"]


def test_checking_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    check(doing(lambda _: torch.manual_seed(5), Linear, "build"), spec=SPEC)
    assert torch.equal(torch.get_rng_state(), before)
