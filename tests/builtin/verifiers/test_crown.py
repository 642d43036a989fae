import pytest
import torch

import pacrobust as pr
from tests.builtin.bounds.linear.networks import case


def verified(name, norm, radius, **options):
    model, images, labels = case("mlp", 100)
    verifier, threat = (
        pr.registry.create("verifier", name, **options),
        pr.Threat(norm=norm, radius=radius),
    )
    return verifier.verify(
        model.float(), images.float(), labels, threat, generator=torch.Generator()
    ).verified


def test_it_proves_more_than_ibp_and_more_with_steps():
    ibp, plain = verified("ibp", "linf", 0.2), verified("crown", "linf", 0.2, steps=0)
    stepped = verified("crown", "linf", 0.2)
    for fewer, more in [(ibp, plain), (plain, stepped)]:
        assert (more >= fewer).all()
        assert more.sum() > fewer.sum()


@pytest.mark.parametrize(("inner", "outer", "radius"), [("l2", "linf", 0.5), ("l1", "l2", 3)])
def test_a_smaller_ball_of_the_same_radius_is_easier(inner, outer, radius):
    assert verified("crown", inner, radius).sum() > verified("crown", outer, radius).sum()


def test_it_names_an_operation_without_bounds():
    model, images, _ = case("mlp")
    with pytest.raises(pr.InputError, match="tanh"):
        pr.registry.create("verifier", "crown").check_model(model.append(torch.nn.Tanh()), images)
