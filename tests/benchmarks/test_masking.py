import attrs
import pytest
import torch

from benchmarks.masking import DEFENCES, NEAR, Defence, Problem

TARGETED = {"name": "apgd", "steps": 3}


def briefly(remedy):
    table = {"name": remedy} if isinstance(remedy, str) else remedy
    return table | {"base": TARGETED} if table["name"] == "bpda" else remedy


@pytest.mark.parametrize("name", DEFENCES)
def test_pgd_warns_of_each_defence_and_its_remedy_finds_the_truth(name):
    defence = DEFENCES[name]
    problem = Problem.of(defence, (3, 4, 4) if defence.noise else (3, 10, 10), 100)
    truth, plain = problem.truth(), problem.score(None)
    assert 0.1 < truth < 0.8
    assert plain.warnings
    assert defence.noise or plain.robust_accuracy > truth + NEAR
    remedied = problem.score(briefly(defence.remedy)).worst_case
    found = remedied.chance.mean() if defence.noise else remedied.accuracy.value
    assert found == pytest.approx(truth, abs=NEAR)


def test_without_a_defence_pgd_finds_the_truth_and_does_not_warn():
    problem = Problem.of(Defence("bpda"), (3, 12, 12), 100)
    score = problem.score(None)
    assert score.robust_accuracy == pytest.approx(problem.truth(), abs=NEAR)
    assert not score.warnings


@pytest.mark.parametrize(
    "change",
    [
        {"before": lambda x: (x * 255).round() / 255 + 1e-4 * torch.sin(997 * x)},
        {"after": lambda z: (500 * z).softmax(1)},
    ],
    ids=["rippled staircase", "saturated softmax"],
)
def test_the_ensemble_breaks_a_small_masked_model(change):
    plain = Problem.of(Defence("bpda", noise=1.0), (1, 6, 6), 60)  # noise asks for two classes
    problem = attrs.evolve(plain, defence=Defence("bpda", **change))
    assert problem.score("ensemble").robust_accuracy < problem.truth() + 0.05
