"""Scores of random models, against a linear model's closed form."""

import attrs
import numpy as np
import pytest
import torch
from scipy import stats

import pacrobust as pr
from pacrobust.config.settings import EvaluateSettings
from pacrobust.evaluation.passes import Partial
from pacrobust.evaluation.scoring import Scorer
from pacrobust.results.outcomes import Outcome, worst_of
from tests.evaluation.thresholds import Shift, Threshold, judge_of, score_of, source_of
from tests.small import without_timings

SIGMA, THREAT = 0.1, pr.Threat(radius=0.1)
PIXELS = np.linspace(0.5, 0.75, 1000)
PGD = pr.registry.create("attack", "pgd", steps=8)


def noisy():
    return Threshold(lambda x: x + SIGMA * torch.randn_like(x))


def expected(pixels, radius=0.0):
    return stats.norm.cdf((pixels - radius - 0.5) / SIGMA).mean()


def close(found, wanted, count):
    """Within three standard errors of as many independent flags."""
    return abs(found - wanted) < 3 * np.sqrt(wanted * (1 - wanted) / count)


@pytest.mark.parametrize("attack", [PGD, pr.registry.create("attack", "ensemble", passes=12)])
def test_accuracy_under_gaussian_noise_is_the_expectation_at_the_worst_point(attack):
    score = score_of(PIXELS, [1] * len(PIXELS), [attack], model=noisy)
    assert close(score.clean_accuracy, expected(PIXELS), len(PIXELS))
    assert close(score.robust_accuracy, expected(PIXELS, 0.1), len(PIXELS))
    assert score.worst_case.chance.mean() == pytest.approx(expected(PIXELS, 0.1), abs=0.01)


def test_attacks_that_move_nothing_change_no_verdict():
    pixels, idle = PIXELS[::5], [Shift(by=n * 1e-9) for n in range(4)]
    alone, among = (score_of(pixels, [1] * 200, a, model=noisy) for a in ([PGD], [PGD, *idle]))
    assert among.robust.tolist() == alone.robust.tolist()
    nothing = score_of(pixels, [1] * 200, idle, model=noisy)
    assert nothing.robust.tolist() == nothing.clean.correct.tolist()


def test_the_worst_of_equally_good_points_is_unbiased_without_common_random_numbers():
    source = source_of([0.55] * 500)
    outcomes = [judge_of(noisy, seed).clean(source) for seed in range(6)]
    assert close(worst_of(outcomes).accuracy.value, expected(np.array(0.55)), 500)


@pytest.mark.parametrize("mixes_rows", [False, True])
def test_noise_that_a_batch_shares_is_drawn_anew_for_its_images(mixes_rows):
    def shared(x):
        return x + SIGMA * torch.randn(()) + (0.1 * (x.mean() - 0.52) if mixes_rows else 0)

    accuracy = judge_of(lambda: Threshold(shared)).clean(source_of([0.52] * 256)).accuracy
    assert close(accuracy.value, expected(np.array(0.52)), 32 if mixes_rows else 256)


def test_an_epochs_score_is_unbiased_too():
    attack = EvaluateSettings().attack
    outcome = judge_of(noisy).attacked(source_of(PIXELS), attack, THREAT, "val", 0)
    assert close(outcome.accuracy.value, expected(PIXELS, 0.1), len(PIXELS))


def test_a_pass_resumes_with_the_same_verdicts_and_drops_those_of_single_draws():
    source, whole, attack = source_of(PIXELS[::3]), Partial(), Shift(by=-0.05)
    first = judge_of(noisy).attacked(source, attack, THREAT, partial=whole)
    for pieces in (whole.pieces[:1], [torch.ones(256, 2)]):
        again = judge_of(noisy).attacked(source, attack, THREAT, partial=Partial(pieces))
        assert again.correct.tolist() == first.correct.tolist()
        assert again.chance.tolist() == first.chance.tolist()


def single_draws(scorer, *attacks):
    """Return a score as the first release stored it: without chances, and here without errors."""
    score = scorer.begin()
    scorer.add_attacks(score, attacks)
    old = {"chance": None, "correct": np.ones(len(scorer.test), bool)}
    score.attacks = {label: attrs.evolve(each, **old) for label, each in score.attacks.items()}
    score.clean, score.warnings = attrs.evolve(score.clean, **old), ["too high"]
    return score


def test_a_stored_score_of_single_draws_is_measured_again_and_resumes(stop_at):
    scorer = Scorer(judge=judge_of(noisy), threat=THREAT, test=source_of(PIXELS[::50]))
    attacks = [PGD, pr.registry.create("attack", "fgsm")]
    fresh, stored = scorer.begin(), single_draws(scorer, *attacks)
    scorer.add_attacks(fresh, attacks)
    scorer.threat = pr.Threat(radius=0.3)  # a further threat does not change the stored one
    stop_at(Scorer, "_attacked", 2)
    with pytest.raises(KeyboardInterrupt):
        scorer.resume(stored)
    assert (stored.robust_accuracy, len(stored.attacks), len(scorer.partials)) == (1, 2, 1)
    assert without_timings(scorer.resume(stored)) == without_timings(fresh)
    assert not scorer.partials


def test_single_draws_are_kept_if_their_attack_cannot_be_rebuilt():
    scorer = Scorer(judge=judge_of(noisy), threat=THREAT, test=source_of(PIXELS[::50]))
    stored = single_draws(scorer, PGD)
    stored.attacks["gone"] = attrs.evolve(stored.attacks["pgd-8"], attack='{"name": "gone"}')
    before = without_timings(stored)
    with pytest.raises(pr.InputError, match="'gone' cannot be rebuilt"):
        scorer.resume(stored)
    assert without_timings(stored) == before


def test_between_equal_chances_the_higher_loss_decides():
    def outcome(correct, loss, chance):
        return Outcome(
            labels=np.zeros(2, int),
            correct=np.array(correct),
            loss=np.array(loss),
            chance=np.array(chance),
        )

    first = outcome([True, True], [0.1, 0.1], [1.0, 0.5])
    second = outcome([False, False], [0.2, 0.9], [1.0, 0.6])
    for order in ([first, second], [second, first]):
        assert worst_of(order).correct.tolist() == [False, True]


def test_an_ensemble_names_its_parts_when_it_runs_to_the_end():
    attack = pr.registry.create("attack", "ensemble", passes=20)
    outcome = judge_of(Threshold).attacked(source_of([0.4, 0.55, 0.9]), attack, THREAT)
    assert [name in attack.part_names for name in outcome.broken_by] == [False, True, False]


def test_adversarial_points_of_a_random_model_are_found_through_its_mean():
    def erratic(x):
        """One draw's gradient has the wrong sign four times in ten."""
        noise = torch.randn_like(x)
        return x + 4 * noise * (x - x.detach()) + 0.001 * noise

    fgsm = pr.registry.create("attack", "fgsm")
    points = judge_of(lambda: Threshold(erratic)).adversarial(source_of([0.7] * 300), fgsm, THREAT)
    assert close(float((points < 0.7).float().mean()), stats.norm.cdf(np.sqrt(16) / 4), 300)
