"""The certificate of worst-case risk, against linear models, whose worst case is in closed form."""

import json
from typing import ClassVar

import attrs
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from scipy.stats import beta
from torch import nn

import pacrobust as pr
from pacrobust.certificates.task import certificate_name
from pacrobust.config.certify import CertifySettings
from pacrobust.config.structure import build_component
from pacrobust.results.certificate import rounded_up
from pacrobust.training.trainer import Trainer

RADIUS = 0.1
QUICK = {"radius": RADIUS, "verifier": "ibp", "epochs": 0, "draws": 4}


def halves(count, seed=0):
    """The class is the side of a diagonal through the square, with one label in twenty flipped."""
    chance = np.random.default_rng(seed)
    pixels = chance.random((count, 2), np.float32)
    return pixels, ((pixels[:, 0] > pixels[:, 1]) ^ (chance.random(count) < 0.05)).astype(np.int64)


def diagonal():
    model = nn.Linear(2, 2)
    model.load_state_dict({"weight": torch.tensor([[0.0, 0], [3, -3]]), "bias": torch.zeros(2)})
    return model


def worst_errors(weight, bias, pixels, labels):
    """A line's margin is least at a corner of the box. There may be one line, or one an image."""
    sign = 2 * labels - 1
    slope = sign[:, None] * (weight[..., 1, :] - weight[..., 0, :])
    corner = np.clip(pixels - RADIUS * np.sign(slope), 0, 1)
    return (slope * corner).sum(1) + sign * (bias[..., 1] - bias[..., 0]) <= 0


def true_risk(path, count=200_000):
    saved, chance = load_file(path), np.random.default_rng(7)
    weight, bias = (
        chance.normal(saved[f"mean/{key}"], saved[f"std/{key}"], (count, *shape))
        for key, shape in (("weight", (2, 2)), ("bias", (2,)))
    )
    return worst_errors(weight, bias, *halves(count, seed=99)).mean()


def test_the_bound_lies_just_above_the_true_worst_case_risk(tmp_path):
    fit = {"prior_std": 1.0, "lr": 0.3, "epochs": 4, "draws": 250, "draw_size": 48}
    found = pr.certify(nn.Linear(2, 2), halves(5000), **QUICK | fit, test_data=halves(5000, 1))
    risk = true_risk(path := found.save(tmp_path))
    assert found.sampled_risk == pytest.approx(risk, abs=0.025)
    assert found.test_risk == pytest.approx(risk, abs=0.05)
    assert 0.35 < risk < found.bound < risk + 0.16 < 0.6
    assert found.sentence == (
        "With probability at least 95% over the 5,000 images and the 250 weight draws, the "
        f"randomised network {found.name} (Linear, drawn anew for each image) misclassifies a new "
        "image from their distribution, either clean or under the worst perturbation within L∞ 0.1 "
        "and the pixel range, even one chosen with the drawn weights in view, with probability at "
        f"most {rounded_up(found.bound)} (in exact arithmetic, up to how the verifier ibp rounds)."
    )
    with safe_open(path, "pt") as file:
        about = json.loads(file.metadata()["certificate"])
    assert (about["loss"], about["verifier"]) == ("verified", "ibp")
    assert json.loads(about["settings"])["method"]["name"] == "ibp"


def test_a_hidden_layer_learns_and_its_bound_is_above_the_attacked_risk(blobs):
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 3))
    fit = {"radius": 0.05, "prior_std": 0.2, "lr": 0.2, "epochs": 12, "draws": 60}
    found = pr.certify(model, blobs(2000), **QUICK | fit)
    generator, test = torch.Generator().manual_seed(0), blobs(300, seed=1)
    scores = [pr.evaluate(found.draw(generator), test, radius=0.05) for _ in range(5)]
    attacked = 1 - np.mean([score.robust_accuracy for score in scores])
    assert attacked - 0.05 < found.sampled_risk
    assert attacked < found.bound < 0.7


@pytest.mark.parametrize("verifier", ["ibp", "crown", "exact"])
def test_the_priors_own_bound_counts_the_true_worst_cases(verifier):
    model, data = diagonal(), halves(60)
    errors = worst_errors(model.weight.detach().numpy(), model.bias.detach().numpy(), *data).sum()
    found = pr.certify(model, data, unseen=True, **QUICK | {"verifier": verifier})
    assert found.prior_errors == errors
    assert found.prior_bound == pytest.approx(beta.ppf(0.95, errors + 1, 60 - errors))
    assert "own fixed network errs in the worst case" in str(found)
    assert found.sentence.endswith(
        "rounds), provided that the given weights never saw these images."
    )


@attrs.frozen(kw_only=True)
class Faulty(pr.Verifier):
    """Interval bounds, with one fault."""

    cost: ClassVar[float] = 3
    fault: str = pr.option("")

    def verify(self, model, images, labels, threat, *, generator):
        if self.fault == "meddles":
            next(model.parameters()).mul_(2)
        if self.fault in ("ignores the ball", "refutes itself"):
            threat = pr.Threat(radius=0)
        ibp = build_component("verifier", "ibp")
        verified = ibp.verify(model, images, labels, threat, generator=generator).verified
        if self.fault == "gives up":
            return pr.Proof(verified & (torch.rand(len(images), generator=generator) < 0.5))
        if self.fault == "refutes itself":
            step = RADIUS * (1 - 2 * labels.view(-1, 1, 1, 1)) * torch.tensor([1, -1])
            return pr.Proof(verified, counterexamples=(images + step).clamp(0, 1))
        return pr.Proof(verified.float() if self.fault == "gives floats" else verified)


def with_fault(fault, **more):
    pr.registry.register("verifier", "faulty", Faulty)
    options = QUICK | {"verifier": {"name": "faulty", "fault": fault}} | more
    return pr.certify(diagonal(), halves(400), unseen=True, **options)


def test_a_verifier_that_gives_up_at_random_only_loosens_the_bound():
    sound, lazy = (with_fault(fault, draws=60) for fault in ("", "gives up"))
    assert lazy.sampled_risk == pytest.approx((1 + sound.sampled_risk) / 2, abs=0.06)
    assert lazy.bound > sound.bound


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("ignores the ball", r"'faulty' is unsound.*was attacked"),
        ("refutes itself", r"'faulty' is unsound.*own counterexamples"),
        ("meddles", "weights changed"),
        ("gives floats", "bool tensor"),
    ],
)
def test_a_faulty_verifier_gives_an_error_and_no_certificate(fault, message):
    with pytest.raises(pr.PacrobustError, match=message):
        with_fault(fault)


class Jitter(nn.Module):
    def forward(self, features):
        return features + torch.randn_like(features)


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        (nn.ReLU(), {"verifier": "smoothing", "norm": "l2"}, "smoothed classifier"),
        (nn.ReLU(), {"norm": "l2"}, "no proof for L2, only for L∞"),
        (nn.GELU(), {"method": "standard"}, "gelu"),
        (Jitter(), {}, "is random"),
        (nn.ReLU(), {"loss": "attack"}, "no use for verifier"),
        (nn.ReLU(), {"noise": "random"}, "no use for noise"),
    ],
)
def test_what_cannot_be_proved_is_refused_before_training(layer, options, message, monkeypatch):
    monkeypatch.delattr(Trainer, "train_epoch")
    model = nn.Sequential(nn.Linear(2, 4), layer, nn.Linear(4, 2))
    with pytest.raises(pr.InputError, match=message):
        pr.certify(model, halves(50), prior="trained", **QUICK | options)


def test_another_norm_gets_a_method_that_can_train_for_it():
    options = QUICK | {"verifier": "crown", "norm": "l2", "epochs": 1}
    assert pr.certify(nn.Linear(2, 2), halves(50), **options).method.startswith("pgd-at")


SHARES = []


@attrs.frozen(kw_only=True)
class Ramping(pr.Method):
    """Notes its ramp, and may start from weights of its own."""

    start: str = pr.option("")

    def initial_weights(self, model, generator):
        ((name, _), _) = model.named_parameters()
        fixed = torch.arange(4.0).view(2, 2)
        random = {name: 5 + torch.rand(2, 2, generator=generator)}
        return {"": {}, "fixed": {name: fixed}, "random": random}[self.start]

    def perturb(self, model, batch, context):
        SHARES.append(context.ramp(0, 2))
        return batch

    def loss(self, model, batch):
        return batch.cross_entropy(model(batch.images))


def ramping(start="", **options):
    pr.registry.register("method", "ramping", Ramping)
    SHARES.clear()
    method = {"name": "ramping", "start": start}
    return pr.certify(diagonal(), halves(40), method=method, batch_size=20, **QUICK | options)


def test_a_ramp_starts_anew_only_for_a_prior_that_has_learnt_nothing(caplog):
    ramping(epochs=3)
    assert pytest.approx([0, 0.25, 0.5, 0.75, 1, 1]) == SHARES
    ramping(epochs=1, unseen=True)
    assert SHARES == [1, 1]
    assert not caplog.text
    ramping(epochs=1)
    assert caplog.text.count("ramp ends after 2 epochs and the posterior trains for 1") == 1


def test_kl_weighs_less_while_it_ramps_up_as_it_does_by_default():
    fit = {"epochs": 4, "lr": 0.1, "prior_std": 0.5}
    none, usual, long = (ramping(kl_ramp=ramp, **fit).kl for ramp in (0, 0.3, 1))
    assert none < usual < long
    assert ramping(**fit).kl == usual


def test_a_fresh_prior_starts_from_the_methods_weights_if_they_are_random(tmp_path):
    assert load_file(ramping("random").save(tmp_path))["prior/weight"].min() > 5
    given = load_file(ramping("random", unseen=True).save(tmp_path))
    assert torch.equal(given["prior/weight"], diagonal().weight)
    with pytest.raises(pr.InputError, match="no seed changes"):
        ramping("fixed")


def test_the_verifier_names_only_the_certificates_that_use_it():
    def name(**settings):
        method = build_component("method", "standard")
        return certificate_name(CertifySettings(**settings), method, pr.Threat(radius=0.1))

    assert name(loss="pr") == name(loss="pr", verifier="crown") == "pr-initial-3986e01b"
    assert name(loss="verified") != name(loss="verified", verifier="crown")
