import contextlib
import copy
import pickle
import random
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations, prune

import pacrobust as pr
from tests.small import with_batch_norm
from tests.testing.test_faults import HiddenSquare

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")

IMAGES = 0.2 + 0.6 * torch.rand(48, 1, 4, 4, generator=torch.Generator().manual_seed(0))
SGD = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01, "batch_size": 16}
QUICK = {**SGD, "top": 2, "noise_batches": 4}
PGD = {"name": "pgd", "steps": 5}


def seeded(build):
    torch.manual_seed(0)
    return build()


def linear():
    model = seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(16, 2)))
    model[1].bias.data -= model(IMAGES).mean(0).detach()
    return model


LABELS = linear()(IMAGES).argmax(1)
DATA = IMAGES, LABELS


def truly_robust(radius, order):
    """A linear model's margin falls by the radius times the dual norm of its direction."""
    with torch.no_grad():
        logits, weight = linear()(IMAGES), linear()[1].weight
        return (logits[:, 0] - logits[:, 1]).abs() > radius * (weight[0] - weight[1]).norm(order)


def dense_hessian(model):
    def loss(vector):
        return F.cross_entropy(
            F.linear(IMAGES.flatten(1), vector[:32].view(2, 16), vector[32:]), LABELS
        )

    vector = nn.utils.parameters_to_vector(model.parameters()).detach()
    return torch.autograd.functional.hessian(loss, vector).double() + 0.01 * torch.eye(34)


def compiled_forward(model):
    model.forward = torch.compile(model.forward, backend="eager")
    return model


def changed(change):
    def apply(model):
        change(model[1])
        return model

    return apply


class Cast(nn.Module):
    def forward(self, images):
        return images.half()


SAME_FUNCTION = {
    "plain": lambda model: model,
    "parallel": nn.DataParallel,
    "compiled": lambda model: torch.compile(nn.DataParallel(model), backend="eager"),
    "compiled part": lambda model: nn.Sequential(
        model[0], torch.compile(model[1], backend="eager")
    ),
    "compiled forward": compiled_forward,
    "double": lambda model: model.double(),
    "pruned": changed(lambda layer: prune.identity(layer, "weight")),
}
REPARAMETRISED = {
    "half": lambda model: model.half(),
    "bfloat16": lambda model: model.bfloat16(),
    "frozen": lambda model: model.requires_grad_(False),
    "weight norm": changed(nn.utils.weight_norm),
    "parametrised": changed(parametrizations.weight_norm),
}


@pytest.mark.parametrize(("norm", "radius", "order"), [("linf", 0.02, 1), ("l2", 0.08, 2)])
def test_a_linear_models_verdicts_are_the_closed_forms(norm, radius, order):
    score = pr.evaluate(linear(), DATA, radius=radius, norm=norm)
    assert score.clean_accuracy == 1
    assert 0.2 < score.robust_accuracy < 0.9
    np.testing.assert_array_equal(score.robust, truly_robust(radius, order))
    assert "pgd-20" in repr(score)


@pytest.mark.parametrize("kind", [*SAME_FUNCTION, *REPARAMETRISED])
def test_wrappers_and_number_types_keep_the_verdicts(kind):
    model = (SAME_FUNCTION | REPARAMETRISED)[kind](linear())
    score = pr.evaluate(model, DATA, radius=0.02, attacks=[{"name": "pgd", "steps": 10}])
    allowed = 1 if kind == "bfloat16" else 0  # it rounds the weights
    assert (score.robust != truly_robust(0.02, 1).numpy()).sum() <= allowed
    assert not score.warnings


@pytest.mark.parametrize("kind", [*SAME_FUNCTION, "half"])
def test_eigenvalues_are_the_dense_hessians(kind):
    probe = pr.probe((SAME_FUNCTION | REPARAMETRISED)[kind](linear()), DATA, radius=0, **QUICK)
    expected = torch.linalg.eigvalsh(dense_hessian(linear())).flip(0)[:2]
    np.testing.assert_allclose(probe.eigenvalues, expected, rtol=2e-3)


@pytest.mark.parametrize("kind", ["weight norm", "parametrised"])
def test_weight_norm_has_its_true_curvature(kind):
    def loss(vector):
        length, direction = vector[:2, None], vector[2:34].view(2, 16)
        weight = length * direction / direction.square().sum(1, keepdim=True).sqrt()
        return F.cross_entropy(F.linear(IMAGES.flatten(1), weight, vector[34:]), LABELS)

    layer = linear()[1].requires_grad_(False)
    start = torch.cat([layer.weight.norm(dim=1), layer.weight.flatten(), layer.bias])
    expected = torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, start)).flip(0) + 0.01
    probe = pr.probe(REPARAMETRISED[kind](linear()), DATA, radius=0, **QUICK)
    np.testing.assert_allclose(probe.eigenvalues, expected[:2], rtol=2e-3)
    assert list(probe.layers) == ["1"]


def test_noise_and_variance_follow_from_per_example_gradients():
    model = linear()
    probe = pr.probe(model, DATA, radius=0, top=1, noise_batches=400, **SGD)
    values, vectors = torch.linalg.eigh(dense_hessian(model))
    errors = (model(IMAGES).softmax(1) - torch.eye(2)[LABELS]).detach()
    gradients = torch.cat([(errors[:, :, None] * IMAGES.flatten(1)[:, None]).flatten(1), errors], 1)
    noise = float((gradients.double() @ vectors[:, -1]).var(correction=0)) / 16
    assert probe.noise[0] == pytest.approx(noise, rel=0.25)
    curvature = float(values[-1])
    expected = 0.1 * probe.noise[0] * 1.9 / (curvature * 0.1 * (3.8 - 0.1 * curvature))
    assert probe.variance[0] == pytest.approx(expected, rel=1e-2)


def test_layers_hold_the_dense_eigenvectors_shares_and_frozen_ones_none():
    model = seeded(
        lambda: nn.Sequential(
            nn.Flatten(), nn.Linear(16, 4), nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 2, bias=False)
        )
    )
    model[1].requires_grad_(False)
    features = model[:2](IMAGES)

    def loss(vector):
        hidden = F.linear(features, vector[:12].view(3, 4), vector[12:15]).tanh()
        return F.cross_entropy(hidden @ vector[15:].view(2, 3).T, LABELS)

    start = nn.utils.parameters_to_vector(model[2:].parameters()).detach()
    top = torch.linalg.eigh(torch.autograd.functional.hessian(loss, start))[1][:, -1]
    probe = pr.probe(model, DATA, radius=0, **QUICK)
    shares = {name: share[0] for name, share in probe.layers.items()}
    expected = {"2": float(top[:15].square().sum()), "4": float(top[15:].square().sum())}
    assert shares == pytest.approx(expected, abs=1e-2)
    assert "in layer 4" in repr(probe)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_no_call_changes_the_model_or_the_random_state(mode):
    model = seeded(lambda: with_batch_norm(dropout=0.3))
    model(IMAGES).sum().backward()
    model[2].eval()
    model[0].bias.requires_grad_(False)

    def observed():
        tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters())]
        return (
            [(t.numpy().tobytes(), t.stride()) for t in (*tensors, torch.get_rng_state())],
            [module.training for module in model.modules()],
            [parameter.requires_grad for parameter in model.parameters()],
            pickle.dumps((random.getstate(), np.random.get_state())),  # noqa: NPY002
            (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        )

    def measured():
        score = pr.evaluate(model, data, radius=0.05, attacks=PGD, pr={"radii": [0.1], "draws": 2})
        probe = pr.probe(model, data, radius=0.05, method="trades", augment=["flip"], **QUICK)
        return score.robust.tolist(), score.clean.mean_loss, probe.noise.tolist()

    data = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*DATA), 16, shuffle=True)
    expected = measured()
    with mode():
        before = observed()
        assert measured() == expected
        assert observed() == before


def test_a_model_made_in_inference_mode_is_probed():
    reference = seeded(with_batch_norm)
    with torch.inference_mode():
        found = pr.probe(copy.deepcopy(reference), DATA, radius=0, statistics="running", **QUICK)
    expected = pr.probe(reference, DATA, radius=0, statistics="running", **QUICK)
    np.testing.assert_array_equal(found.eigenvalues, expected.eigenvalues)


def test_a_lone_last_image_does_not_break_batch_norm():
    model = seeded(lambda: nn.Sequential(nn.Flatten(), nn.BatchNorm1d(16), nn.Linear(16, 2)))
    assert pr.probe(model, (IMAGES[:33], LABELS[:33]), radius=0, **QUICK).examples == 32


def test_a_model_of_vectors_gets_vectors():
    score = pr.evaluate(linear()[1], (IMAGES.flatten(1), LABELS), radius=0.02)
    np.testing.assert_array_equal(score.robust, truly_robust(0.02, 1))


def test_probabilities_are_warned_of_and_give_the_logits_loss():
    with pytest.warns(pr.RobustnessWarning, match="returns probabilities"):
        score = pr.evaluate(linear().append(nn.Softmax(1)), DATA, radius=0.02, attacks=PGD)
    loss = F.cross_entropy(linear()(IMAGES), LABELS).item()
    assert score.clean.mean_loss == pytest.approx(loss, rel=1e-5)


def test_a_model_that_casts_to_half_is_warned_of():
    with pytest.warns(pr.RobustnessWarning, match="measured in torch.float16"):
        pr.evaluate(nn.Sequential(Cast(), linear().half()), DATA, radius=0.02, attacks=PGD)


@pytest.mark.filterwarnings("ignore:Random noise is stronger")
def test_masked_gradients_raise_a_warning():
    class Rounding(nn.Module):
        def forward(self, images):
            return (images * 255).round() / 255

    with pytest.warns(pr.RobustnessWarning, match="gradient is zero"):
        pr.evaluate(nn.Sequential(Rounding(), linear()), DATA, radius=0.02, attacks=PGD)


def test_unconverged_modes_raise_a_warning():
    with pytest.warns(RuntimeWarning, match="did not converge"):
        probe = pr.probe(seeded(with_batch_norm), DATA, radius=0, tolerance=1e-12, **QUICK)
    assert not probe.converged.any()


def with_lock():
    model = linear()
    model.lock = threading.Lock()
    return model


def with_closure():
    model = linear()
    model.forward = lambda images: model[1](images.flatten(1))
    return model


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (linear, {"radius": 8}, "8/255"),
        (linear, {"attacks": ["pdg"]}, "Did you mean 'pgd'"),
        (lambda: linear().forward, {}, "not a method"),
        (lambda: nn.Conv2d(3, 2, 4), {}, r"shape \(1, 4, 4\)"),
        (lambda: nn.Sequential(nn.Flatten(), nn.Linear(16, 1)), {}, "single logit"),
        (lambda: nn.Sequential(nn.Flatten(2), nn.GRU(16, 2)), {}, "returns a tuple"),
        (lambda: nn.LazyLinear(2), {}, "no values yet"),
        (with_lock, {}, "cannot be copied"),
        (with_closure, {}, "still calls the original"),
    ],
)
def test_mistakes_are_explained(build, options, message):
    with pytest.raises(pr.InputError, match=message):
        pr.evaluate(build(), DATA, **{"radius": 0.02, **options})


def test_labels_beyond_the_logits_are_refused():
    with pytest.raises(pr.InputError, match="from 1 to 2, but the model has 2 logits"):
        pr.evaluate(linear(), (IMAGES, LABELS + 1), radius=0.02)


def test_a_probe_warns_of_a_backward_that_may_hide_curvature():
    class Squared(nn.Linear):
        def forward(self, images):
            return HiddenSquare.apply(super().forward(images.flatten(1)))

    data = torch.linspace(0, 1, 128).view(8, 1, 4, 4), torch.arange(8) % 2
    sgd = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.0, "batch_size": 4}
    with pytest.warns(RuntimeWarning, match="custom autograd Function: HiddenSquare"):
        found = pr.probe(Squared(16, 2), data, radius=0, top=1, noise_batches=2, **sgd)
    assert "detaches nothing" in repr(found)
