"""The verifiers that work partly on the host, on a CUDA device."""

import pytest
import torch
from scipy import stats

import pacrobust as pr
from tests.builtin.verifiers.networks import Lambda
from tests.builtin.verifiers.test_exact import IMAGES, LABELS, Cone


def verify(name, model, threat, device, **options):
    verifier = pr.registry.create("verifier", name, **options)
    generator = torch.Generator(device).manual_seed(0)
    images, labels = IMAGES.to(device), LABELS.to(device)
    return verifier.verify(model.to(device), images, labels, threat, generator=generator)


@pytest.mark.parametrize("radius", [0.12, 0.13])
def test_exact_decides_on_each_side_of_the_true_radius(radius, cuda):
    order = torch.tensor([1, 0], device=cuda)
    model = Lambda(lambda x, cone: cone(x[..., order]), Cone())
    proof = verify("exact", model, pr.Threat(radius=radius), cuda)
    assert proof.verified.is_cuda
    assert proof.verified.item() == (radius < 0.125)
    assert model(proof.counterexamples).argmax().item() == (radius > 0.125)


def test_unanimous_votes_give_the_closed_form(cuda):
    threat = pr.Threat(norm="l2", radius=0.01)
    proof = verify("smoothing", Cone(lead=1), threat, cuda, sigma=0.01, draws=1000)
    assert proof.verified.is_cuda
    assert (proof.verified.item(), proof.predictions.item()) == (True, 0)
    assert proof.radii.item() == pytest.approx(0.01 * stats.norm.ppf(0.001 ** (1 / 1000)))
