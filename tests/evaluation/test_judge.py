import attrs
import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import pacrobust as pr
from pacrobust.config.settings import PrSettings
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.scoring import Scorer
from pacrobust.evaluation.suspicion import collapse
from tests.small import CPU, network_of

NO_PR = PrSettings(draws=0)


class Threshold(nn.Module):
    """Answers 1 where the mean pixel, after `bend`, is above one half."""

    def __init__(self, bend=lambda x: x):
        super().__init__()
        self.bend = bend

    def forward(self, images):
        margin = 10 * (self.bend(images).mean((1, 2, 3)) - 0.5)
        return torch.stack([torch.zeros_like(margin), margin], 1)


@attrs.frozen(kw_only=True)
class Shift(pr.Attack):
    by: float

    def perturb(self, model, images, labels, threat, **_):
        return images.add_(self.by)


def score_of(pixels, labels, attacks, *, model=Threshold, settings=NO_PR, size=1, losses=False):
    images = np.tile(np.array(pixels, np.float32).reshape(-1, 1, 1, 1), (1, 1, 1, size))
    source = SplitSource(pr.Split(images, np.array(labels)), CPU)
    attacks = [pr.registry.create("attack", a) if isinstance(a, str) else a for a in attacks]
    judge = Judge(network_of(model), Streams(0, CPU))
    scorer = Scorer(
        judge=judge, threat=pr.Threat(radius=0.1), test=source, train=source, losses=losses
    )
    score = scorer.begin()
    scorer.complete(score, attacks, settings)
    return score


@pytest.mark.parametrize("losses", [True, False])
def test_an_image_is_robust_only_if_it_is_correct_clean_and_under_every_attack(losses):
    attacks = [Shift(by=0.1), Shift(by=-0.1)]
    score = score_of([0.55, 0.45, 0.45, 0.8], [1, 0, 1, 1], attacks, losses=losses)
    up, down = score.attacks.values()
    assert score.clean.correct.tolist() == [True, True, False, True]
    assert up.correct.tolist() == [True, False, False, True]
    assert down.correct.tolist() == [False, True, False, True]
    assert (score.robust.tolist(), score.robust_accuracy) == ([False, False, False, True], 0.25)
    margins = np.array([-0.5, -0.5, -1.5, 2.0])
    expected = np.log1p(np.exp(-margins)) if losses else np.full(4, np.nan)
    assert score.worst_case.loss == pytest.approx(expected, rel=1e-5, nan_ok=True)
    assert score.worst_case.class_accuracy.tolist() == [0, 1 / 3]
    assert (score.worst_case.balanced_accuracy, score.worst_case.worst_class_accuracy) == (1 / 6, 0)


@pytest.mark.parametrize(
    ("pixel", "by", "fault"),
    [(0.6, 0.1001, "left the ball"), (0.95, 0.1, "outside"), (0.6, np.nan, "not finite")],
)
def test_an_attack_that_cheats_is_refused(pixel, by, fault):
    with pytest.raises(pr.PacrobustError, match=fault):
        score_of([pixel], [1], [Shift(by=by)])


def test_logits_that_are_not_finite_are_never_correct():
    score = score_of([0.2], [0], [], model=lambda: Threshold(lambda x: x * np.nan))
    assert score.clean_accuracy == 0


def test_pr_of_a_linear_model_matches_its_closed_form_within_its_intervals():
    # The mean of two uniform shifts is triangular.
    pixels, radius, draws = np.linspace(0.45, 0.65, 300), 0.2, 200
    settings = PrSettings(radii=(radius,), draws=draws)
    (found,) = score_of(pixels, [1] * 300, [], settings=settings, size=2).pr.values()
    exact = stats.triang(0.5, -radius, 2 * radius).sf(0.5 - pixels)
    low, high = pr.theory.clopper_pearson(found.survived, draws)
    assert ((low <= exact) & (exact <= high)).mean() > 0.93
    for every, chosen in ((False, exact[pixels > 0.5]), (True, exact)):
        share = found.mean(all_images=every)
        assert share.size == len(chosen)
        assert share.low < chosen.mean() < share.high
        assert share.value == pytest.approx(chosen.mean(), abs=4 * 0.5 / np.sqrt(draws * 200))
    assert abs(found.gap()) < 0.01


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


@pytest.mark.parametrize(
    ("robust", "loss", "warns"),
    [
        ([0.2, 0.4, 0.01], [1.5, 1.3, 0.4], True),
        ([0.2, 0.4, 0.01, 0.0], [1.5, 1.3, 0.4, 0.3], False),  # it is said once
        ([0.2, 0.4, 0.1], [1.5, 1.3, 2.3], False),  # the whole model fell apart
        ([0.2, 0.4, 0.3], [1.5, 1.3, 1.2], False),
    ],
)
def test_a_collapse_is_robustness_vanishing_while_the_loss_falls(robust, loss, warns):
    columns = {"train_robust_accuracy": robust, "train_loss": loss, "epoch": range(len(loss))}
    assert (collapse({name: np.array(c) for name, c in columns.items()}) is not None) == warns
