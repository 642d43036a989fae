import numpy as np
import pytest
import torch

import pacrobust as pr
from pacrobust.testing import check
from tests.testing.variants import Plain, Still, doing, fails, variant


def points_of(function):
    return variant(Still, perturb=lambda _, m, x, y, threat, **how: function(x, threat, how))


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


def test_only_an_attack_that_claims_l1_is_held_to_its_ball():
    def as_released(images, threat, _):
        norm = "linf" if threat.norm == "linf" else "l2"
        return pr.Threat(norm=norm, radius=threat.radius).project(images + 1, images)

    check(points_of(as_released)).require()
    claims = type("Claims", (type(points_of(as_released)),), {"supports_l1": True})
    fails(claims(), "l1 ball, if supports_l1", "left the ball")
