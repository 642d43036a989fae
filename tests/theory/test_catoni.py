import math

import attrs
import numpy as np
import pytest

from pacrobust import theory


def random_covariance(size, seed=0):
    return np.cov(np.random.default_rng(seed).standard_normal((size, 3 * size)))


@pytest.mark.parametrize("prior_std", [0.05, 2.0])
def test_the_kl_is_that_of_torch_distributions(prior_std):
    import torch
    from torch.distributions import MultivariateNormal, kl_divergence

    mean, covariance = np.linspace(-0.1, 0.3, 6), 0.01 * random_covariance(6)
    prior = MultivariateNormal(torch.zeros(6).double(), prior_std**2 * torch.eye(6).double())
    for given in (covariance, covariance.diagonal()):
        matrix = np.diag(given) if given.ndim == 1 else given
        posterior = MultivariateNormal(torch.tensor(mean), torch.tensor(matrix))
        expected = kl_divergence(posterior, prior).item()
        assert theory.gaussian_kl(mean, given, prior_std=prior_std) == pytest.approx(expected)


def test_the_prior_itself_costs_nothing():
    assert theory.gaussian_kl(np.zeros(1000), np.full(1000, 0.05**2)) == pytest.approx(0, abs=1e-12)


def test_the_quadratic_risk_is_the_mean_loss_of_drawn_weights():
    hessian, covariance = random_covariance(3, seed=1), random_covariance(3, seed=2)
    offset = np.array([1.0, -0.5, 0.2])
    drawn = np.random.default_rng(0).multivariate_normal(offset, covariance, size=200_000)
    losses = 0.7 + np.einsum("ni,ij,nj->n", drawn, hessian, drawn) / 2
    result = theory.quadratic_risk(hessian, covariance, minimum=0.7, offset=offset)
    assert result == pytest.approx(losses.mean(), abs=5 * losses.std() / math.sqrt(len(losses)))
    assert theory.quadratic_risk(np.diag([4, 2]), np.diag([0.5, 3]), minimum=1) == 5


def test_each_term_worked_by_hand():
    bound = theory.catoni_bound(0.2, kl=30, examples=1000, beta=100, alpha=math.exp(-2), max_loss=2)
    assert attrs.astuple(bound) == pytest.approx((0.2, 0.3, 0.05, 0.02, 100))
    assert bound.total == pytest.approx(0.57)


def test_the_defaults():
    bound = theory.catoni_bound(0, kl=0, examples=10_000)
    assert attrs.astuple(bound) == pytest.approx((0, 0, 9.2103404**2 / 800, 0.029957323, 100))


def test_with_no_kl_the_best_beta_gives_hoeffdings_inequality():
    totals = [
        theory.catoni_bound(0, kl=0, examples=500, beta=beta, max_loss=3).total
        for beta in np.geomspace(10, 100, 300)
    ]
    assert min(totals) == pytest.approx(3 * math.sqrt(math.log(20) / 1000), rel=1e-4)


@pytest.mark.parametrize(
    ("trace", "entropy", "weighted"),
    [(0.8319, 116.68, 0.68), (0.1462, 166.89, 0.45), (0.0228, 224.33, 0.51)],
)
def test_the_papers_pgd_at_terms_weighted_as_in_the_bound(trace, entropy, weighted):
    # The dynamics paper's Table 1: the top 20 modes at epochs 99, 149 and 199.
    bound = theory.catoni_bound(trace / 2, kl=entropy / 2, examples=50_000)
    assert bound.risk + bound.complexity == pytest.approx(weighted, abs=0.005)
