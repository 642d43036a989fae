import math

import attrs
import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov
from scipy.special import digamma

from pacrobust import theory

pytestmark = pytest.mark.filterwarnings("error")

NOISE = np.array([[3.0, 1.0], [1.0, 3.0]])


def diagnose(curvature, noise, **options):
    defaults = {"lr": 0.1, "momentum": 0.9, "batches": 128}
    return theory.commuting_diagnostics(curvature, noise, **defaults | options)


def test_the_relative_error_of_the_noise_is_that_of_repeated_estimates():
    estimates = np.random.default_rng(0).standard_normal((20_000, 8)).var(axis=1, ddof=1)
    assert theory.noise_relative_error(8) == pytest.approx(estimates.std(), rel=0.03)
    assert theory.noise_relative_error(128) == pytest.approx(0.13, abs=0.005)


def test_a_two_by_two_case_worked_by_hand():
    measured = diagnose([4, 3], NOISE).measured
    assert measured.energy_ratio == pytest.approx(18 / 2)
    assert measured.commutator == pytest.approx(math.sqrt(2) / (5 * math.sqrt(20)))
    assert measured.largest_off_diagonal == 1
    assert measured.alignment == pytest.approx([math.sqrt(0.5)] * 2)


def test_the_log_det_gap_is_that_of_the_lyapunov_equation():
    values = np.array([12.0, 11.0, 3.0])
    noise = np.cov(np.random.default_rng(0).standard_normal((3, 5)))
    eye = np.eye(3)
    move = np.block([[eye - 0.1 * np.diag(values), -0.09 * eye], [np.diag(values), 0.9 * eye]])
    gain = np.vstack([-0.1 * eye, eye])
    covariance = solve_discrete_lyapunov(move, gain @ noise @ gain.T)[:3, :3]
    expected = np.linalg.slogdet(covariance)[1] - np.log(covariance.diagonal()).sum()
    assert expected < -0.01
    assert diagnose(values, noise).measured.log_det_gap == pytest.approx(expected)


def test_a_diagonal_noise_is_perfect_but_its_estimate_is_not():
    result = diagnose([9, 5, 1], np.diag([0.3, 0.2, 0.1]))
    assert attrs.astuple(result.measured)[:4] == (math.inf, 0, 0, 0)
    assert result.measured.alignment.tolist() == [1, 1, 1]
    assert result.sampling.energy_ratio < math.inf
    assert result.sampling.commutator > 0
    assert result.sampling.log_det_gap < 0
    assert (result.sampling.alignment < 1).all()


def test_alignment_pairs_by_rank_whatever_the_order_of_the_modes():
    assert diagnose([1, 9, 5], np.diag([1, 3, 2])).measured.alignment.tolist() == [1, 1, 1]
    assert diagnose([9, 5, 1], np.diag([2, 3, 1])).measured.alignment.tolist() == [0, 0, 1]


def test_the_sampling_baseline_has_the_closed_forms_of_a_wishart_matrix():
    modes, batches = 20, 128
    sampling = diagnose(np.full(modes, 10), 0.05 * np.eye(modes), batches=batches).sampling
    # With equal eigenvalues Σ is a multiple of Γ, so the gap is ln det of a sample correlation.
    gap = np.sum(digamma((batches - 1 - np.arange(modes)) / 2) - digamma((batches - 1) / 2))
    # Its eigenvectors are uniform on the sphere.
    cosine = math.gamma(modes / 2) / (math.sqrt(math.pi) * math.gamma((modes + 1) / 2))
    assert sampling.log_det_gap == pytest.approx(gap, rel=0.08)
    assert sampling.alignment.mean() == pytest.approx(cosine, rel=0.15)
    assert sampling.energy_ratio == pytest.approx((batches + 1) / (modes - 1), rel=0.1)


def test_a_real_correlation_stands_out_from_the_baseline():
    result = diagnose([4, 3], NOISE, batches=2000)
    assert result.measured.commutator > 5 * result.sampling.commutator
    assert result.measured.log_det_gap < 20 * result.sampling.log_det_gap


def test_the_baseline_depends_on_its_seed_alone():
    first, again, other = (diagnose([4, 3], NOISE, seed=s).sampling.commutator for s in (1, 1, 2))
    assert first == again != other


def test_unstable_and_noiseless_modes_are_left_out_of_the_gap():
    noise = np.array([[3.0, 1, 1, 0], [1, 3, 1, 0], [1, 1, 3, 0], [0, 0, 0, 0]])
    gap = diagnose([47, 4, 4, 2], noise).measured.log_det_gap
    assert gap == pytest.approx(math.log(1 - 1 / 9))


def test_perfectly_correlated_twin_modes_have_no_finite_gap():
    assert diagnose([4, 4], np.ones((2, 2))).measured.log_det_gap < -30


@pytest.mark.parametrize(
    ("curvature", "noise", "options", "gap"),
    [
        ([4], [[0.05]], {}, 0),
        ([4], [[0.05]], {"batches": 2}, 0),
        ([47, 4], NOISE, {}, 0),
        ([47, -4], NOISE, {}, None),
        ([0, 0], NOISE, {}, None),
        ([4, 3], np.zeros((2, 2)), {}, None),
        ([4, 3], NOISE, {"lr": 0}, None),
        ([4, 3], NOISE, {"lr": None, "momentum": None}, None),
        ([4, 3], NOISE, {"momentum": None}, None),
    ],
)
def test_degenerate_probes_give_no_nan(curvature, noise, options, gap):
    result = diagnose(curvature, noise, **options)
    for each in (result.measured, result.sampling):
        assert each.log_det_gap == gap
        assert each.energy_ratio > 0
        assert np.isfinite([each.commutator, each.largest_off_diagonal, *each.alignment]).all()
        assert each.alignment.shape == (len(curvature),)
