import numpy as np
import pytest
from scipy import stats

import pacrobust as pr
from pacrobust.config.settings import PrSettings
from tests.evaluation.thresholds import Shift, Threshold, score_of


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
