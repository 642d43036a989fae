import pytest
import torch

import pacrobust as pr
from tests.testing.variants import TICKS, Exact, fails, variant


def pairs_of(function):
    def solve(_, operator, top, *, generator):
        pairs = Exact().solve(operator, operator.size, generator=generator)
        return pr.Eigenpairs(*function(pairs.values, pairs.vectors, top))

    return variant(Exact, solve=solve)


def distinct(values, vectors, top):
    repeats = torch.cat([torch.tensor([False]), values.diff().abs() < 1e-4])
    order = repeats.int().argsort(stable=True)[:top]
    return values[order], vectors[order]


def magnitudes(values, vectors, top):
    order = values.abs().argsort(descending=True)[:top]
    return values[order].abs(), vectors[order]


@pytest.mark.parametrize(
    ("pairs", "name", "phrase"),
    [
        (lambda w, v, k: (w[:k], v[:k].T), "shapes", "vectors as rows"),
        (lambda w, v, k: (w[-k:], v[-k:]), "decaying spectrum", "are 10, 6, 3.6"),
        (lambda w, v, k: (w[:k].flip(0), v[:k]), "decaying spectrum", "same order"),
        (distinct, "repeated eigenvalues", "are 5, 5, 5, 3"),
        (magnitudes, "negative eigenvalues", "found 9, 5"),
        (lambda w, v, k: (w[:k], v[:k] * (w[:k, None] > 1e-3)), "low rank", "not orthonormal"),
        (lambda w, v, k: (w[:k] + next(TICKS), v[:k]), "determinism", "two different"),
    ],
)
def test_faulty_estimators(pairs, name, phrase):
    fails(pairs_of(pairs), name, phrase)
