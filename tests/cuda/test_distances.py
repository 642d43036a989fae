"""L1 and curves on a CUDA device."""

import numpy as np
import pytest
import torch

import pacrobust as pr
from tests.evaluation.distances.test_distances import linear, score_of

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")


@pytest.mark.parametrize(("norm", "classes"), [("linf", 2), ("l2", 40), ("l1", 2)])
def test_a_curve_is_the_cpus(norm, classes, cuda, monkeypatch):
    monkeypatch.setattr("pacrobust.evaluation.distances.plan._TRIAL_STEPS", 1)
    monkeypatch.setattr("pacrobust.evaluation.distances.plan._LONG_STEPS", (2,))
    task = (*linear(classes, 6, on_faces=True), norm, 0.01)
    found = score_of(*task, device=cuda).distances
    np.testing.assert_allclose(found, score_of(*task).distances, rtol=0.01)


@pytest.mark.parametrize("table", [{"name": "fgsm"}, {"steps": 2}, {"name": "apgd", "steps": 10}])
def test_a_training_attack_in_l1_never_waits(table, simulated):
    model, images, labels = (each.to("cuda") for each in linear(3, 6, on_faces=True))
    options, threat = {"name": "pgd"} | table, pr.Threat(norm="l1", radius=2)
    attack = pr.registry.create("attack", options.pop("name"), **options)
    generator = torch.Generator("cuda").manual_seed(0)
    simulated.waits.clear()
    points = attack.perturb(
        model, images, labels, threat, generator=generator, objective=lambda z, _: z[:, 0]
    )
    assert not simulated.waits
    assert 1 < threat.size(points - images).max() <= 2 + 1e-5
