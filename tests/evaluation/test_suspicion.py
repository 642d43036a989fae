import attrs
import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from benchmarks.masking import RADIUS, Apply, Defence, Problem
from tests.evaluation.thresholds import Shift, Threshold, score_of

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")

BRIEF_ENSEMBLE = {"name": "ensemble", "passes": 20}


def test_a_sound_evaluation_raises_no_warning():
    assert score_of(np.linspace(0.5, 0.7, 50), [1] * 50, ["pgd"]).warnings == []


@pytest.mark.parametrize(
    ("bend", "expected"),
    [
        (lambda x: (x * 64).round() / 64, "gradient is zero"),
        (lambda x: x.detach() + (x - x.detach()).abs().sqrt(), "NaN or infinite"),
        (lambda x: x + torch.rand_like(x) / 100, "answers differently"),
        (lambda x: 2 * x.detach() - x, "Random noise is stronger than pgd"),
    ],
)
def test_masked_gradients_raise_a_warning(bend, expected):
    attack = pr.registry.create("attack", "pgd", start="none")
    score = score_of(np.linspace(0.52, 0.6, 50), [1] * 50, [attack], model=lambda: Threshold(bend))
    assert expected in " ".join(score.warnings)


def test_pgd_that_loses_to_fgsm_raises_a_warning():
    timid = pr.registry.create("attack", "pgd", step_size=1e-4, start="none")
    warnings = score_of(np.linspace(0.52, 0.6, 50), [1] * 50, [timid]).warnings
    assert "FGSM is stronger than pgd" in warnings[0]


@pytest.mark.parametrize("baseline", [True, False])
def test_a_baseline_may_lose_to_fgsm(baseline):
    pr.registry.register("attack", "idle", type("Idle", (Shift,), {"is_baseline": baseline}))
    idle = pr.registry.create("attack", "idle", by=0)
    warnings = score_of(np.linspace(0.52, 0.6, 50), [1] * 50, [idle]).warnings
    assert bool(warnings) != baseline


@pytest.mark.parametrize(("last", "warns"), [(nn.Softmax(1), True), (nn.LogSoftmax(1), False)])
def test_probabilities_in_place_of_logits_raise_a_warning(last, warns):
    def model():
        return nn.Sequential(Threshold(), last)

    score = score_of(np.linspace(0.5, 0.7, 50), [1] * 50, ["pgd"], model=model)
    assert ("returns probabilities" in " ".join(score.warnings)) == warns


def linear(before=lambda x: x, side=8):
    return Problem.of(Defence("bpda", before), (3, side, side), 100)


def ripple(x):
    return (x * 255).round() / 255 + 1e-4 * torch.sin(997 * x)


def warnings_of(problem, model=None, **options):
    data, options = (problem.images, problem.labels), {"radius": RADIUS} | options
    return " ".join(pr.evaluate(model or problem.model(), data, **options).warnings)


@pytest.mark.parametrize(("norm", "radius"), [("linf", RADIUS), ("l2", 0.3), ("l1", 3)])
def test_a_rippled_staircase_is_flagged_in_each_norm_and_a_plain_model_is_not(norm, radius):
    assert "input gradient" in warnings_of(linear(ripple), norm=norm, radius=radius)
    assert not warnings_of(linear(), norm=norm, radius=radius)


def test_a_gradient_that_is_right_but_blind_to_most_pixels_is_flagged():
    def hidden(x):
        return torch.cat([x[:, :1], x[:, 1:].detach()], 1)

    assert "misses most" in warnings_of(linear(hidden))


def test_a_cliff_that_no_small_step_reaches_is_found_by_search():
    def cliff(x):
        """A smooth slope that leads away from a drop."""
        return 0.6 - 0.01 * x - (x < 0.53).float()

    attack = pr.registry.create("attack", "pgd", start="none")
    score = score_of(
        np.linspace(0.59, 0.61, 50), [1] * 50, [attack], model=lambda: Threshold(cliff)
    )
    assert "search without gradients" in score.warnings[0]
    assert "input gradient" not in score.warnings[0]


@pytest.mark.parametrize("constant", [True, False])
def test_a_constant_or_untrained_network_is_not_suspected(constant):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, 10))
    if constant:
        nn.init.zeros_(model[3].weight)
    problem = linear()
    problem = attrs.evolve(problem, labels=model(problem.images).argmax(1))
    assert not warnings_of(problem, model, radius=0.01)


def test_masking_is_no_concern_where_nothing_survives():
    def model():
        return Threshold(lambda x: x.detach())

    assert not score_of([0.55] * 20, [1] * 20, [Shift(by=-0.1)], model=model).warnings


@pytest.mark.parametrize(
    ("attacks", "named"),
    [
        (["apgd"], {"ensemble", "bpda", "transfer"}),
        ([BRIEF_ENSEMBLE], {"bpda", "transfer"}),
        ([{"name": "bpda", "base": "pgd"}], {"ensemble", "transfer"}),
        (
            [{"name": "eot", "draws": 1, "base": {"name": "bpda", "base": BRIEF_ENSEMBLE}}],
            {"transfer"},
        ),
        ([{"name": "bpda", "base": BRIEF_ENSEMBLE}, "transfer"], set()),
    ],
)
def test_a_warning_names_only_the_remedies_that_were_not_tried(attacks, named):
    problem = linear(lambda x: (x * 255).round() / 255, side=4)
    transfer = {"name": "transfer", "source": problem.linear}
    brief = {"name": "apgd", "steps": 2, "targets": 1}
    attacks = [{"transfer": transfer, "apgd": brief}.get(str(each), each) for each in attacks]
    told = warnings_of(problem, attacks=attacks)
    known = ("ensemble", "bpda", "transfer", "apgd", "eot")
    assert {name for name in known if f"`{name}`" in told} == named
    assert ("every built-in remedy has been tried" in told) == (not named)


def test_a_random_model_is_advised_more_draws_than_it_had():
    problem = linear(side=4)
    model = nn.Sequential(Apply(lambda x: x + 0.01 * torch.randn_like(x)), problem.linear)
    told = warnings_of(problem, model, attacks={"name": "eot", "base": "fgsm", "draws": 20})
    assert "more than 20 draws" in told
    assert "too high" not in told


def test_a_model_under_batch_statistics_is_not_suspected():
    problem = linear()
    model = nn.Sequential(nn.BatchNorm2d(3, track_running_stats=False), problem.linear)
    nn.init.constant_(model[0].weight, 0.23)
    nn.init.constant_(model[0].bias, 0.5)
    assert not warnings_of(problem, model)


def test_a_single_survivor_is_not_shown_alone_to_a_model_that_squeezes():
    def model():
        return nn.Sequential(Threshold(), Apply(torch.squeeze))

    assert score_of([0.55, 0.55, 0.9], [1] * 3, ["pgd"], model=model).robust.sum() == 1
