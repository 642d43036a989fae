import itertools
import random

import numpy as np
import pytest
import torch

from tests.evaluation.thresholds import Threshold, judge_of, source_of

CALLS = itertools.count()


@pytest.mark.parametrize(
    ("bend", "expected"),
    [
        (lambda x: x + 0.01 * torch.randn_like(x), True),
        (lambda x: 1 - x if random.random() < 0.02 else x, True),
        (lambda x: 1 - x if np.random.rand() < 0.02 else x, True),  # noqa: NPY002
        (lambda x: x * (torch.rand_like(x) > 0.005), True),
        (lambda x: x, False),
        (lambda x: x + 0 * torch.randn_like(x), False),
        (lambda x: x + 1e-7 * (next(CALLS) % 3), False),  # as a GPU's sums round
        (lambda x: x * torch.nan, False),
    ],
)
def test_randomness_is_found_however_it_is_drawn_and_rounding_is_not(bend, expected):
    assert judge_of(lambda: Threshold(bend)).is_random(source_of([0.2, 0.9])) == expected


def test_rare_randomness_from_a_generator_of_the_models_own_is_found():
    class Rare(Threshold):
        def __init__(self):
            super().__init__()
            self.generator = np.random.default_rng(0)

        def forward(self, images):
            return super().forward(1 - images if self.generator.random() < 0.01 else images)

    assert judge_of(Rare).is_random(source_of([0.2, 0.9]))
