"""The checks for masking, `bpda` and random models, on a CUDA device."""

import pytest
import torch
from torch import nn

import pacrobust as pr
from benchmarks.masking import RADIUS, Apply, Defence, Problem

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")


def score(problem, attack, model=None):
    data = problem.images, problem.labels
    return pr.evaluate(model or problem.model(), data, radius=RADIUS, attacks=attack, device="cuda")


def test_a_quantiser_is_flagged_and_then_broken(cuda):
    problem = Problem.of(Defence("bpda", lambda x: (x * 63).int() / 63), (3, 6, 6), 30)
    found = score(problem, {"name": "bpda", "base": {"name": "pgd", "steps": 8}})
    assert "gradient is zero" in " ".join(found.warnings)
    assert found.robust_accuracy == pytest.approx(problem.truth(), abs=0.07)


def test_a_plain_model_is_not_random_and_passes_every_check(cuda):
    found = score(Problem.of(Defence("bpda"), (3, 6, 6), 30), {"name": "pgd", "steps": 8})
    assert found.clean.chance is None
    assert not found.warnings


def test_rare_noise_from_the_devices_generator_is_found_and_scored_with_common_draws(cuda):
    problem = Problem.of(Defence("bpda"), (1, 2, 2), 6)
    rare = Apply(lambda x: x * (torch.rand((), device=x.device) > 0.02))
    found = score(problem, "fgsm", nn.Sequential(rare, problem.linear))
    assert (found.worst_case.chance <= found.clean.chance).all()
