import numpy as np
import pytest

from pacrobust import theory

SGD = {"lr": 0.01, "momentum": 0.9}


@pytest.mark.parametrize(
    ("examples", "drop_last", "expected"),
    [(512, False, 1.007061e-4), (400, False, 1.714206e-4), (400, True, 7.152758e-5)],
)
def test_known_values(examples, drop_last, expected):
    result = theory.reshuffled_variance(
        10, 3.2 / 64, examples=examples, batch_size=64, drop_last=drop_last, **SGD
    )
    assert result == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("lr", [0.1, 0.01, 0.001])
def test_reshuffling_hardly_matters_for_a_sharp_mode_on_cifar(lr):
    sgd = {"lr": lr, "momentum": 0.9}
    reshuffled = theory.reshuffled_variance(10, 0.05, examples=50_000, batch_size=128, **sgd)
    assert 0.945 < reshuffled / theory.stationary_variance(10, 0.05, **sgd) < 1.005


@pytest.mark.parametrize("batch_size", [64, 100])
def test_one_batch_of_everything_has_no_noise(batch_size):
    assert theory.reshuffled_variance(10, 0.05, examples=64, batch_size=batch_size, **SGD) == 0


def test_a_very_flat_mode_keeps_its_digits():
    # Two batches have opposite noise ±ξ, so a free weight steps out by ηξ and back again. It is
    # away from its resting point for half of the time.
    result = theory.reshuffled_variance(1e-15, 1.0, lr=0.1, momentum=0, examples=2, batch_size=1)
    assert result == pytest.approx(0.1**2 / 2, rel=1e-9)


@pytest.mark.filterwarnings("error")
def test_unstable_modes_are_infinite():
    result = theory.reshuffled_variance([1e4, -1, 10], 0.05, examples=50_000, batch_size=64, **SGD)
    assert np.isposinf(result).tolist() == [True, True, False]
