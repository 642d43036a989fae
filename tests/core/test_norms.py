import typing

import pytest
import torch

from pacrobust.config.norms import SYMBOLS, NormName
from pacrobust.core.norms import NORMS
from pacrobust.results.score import describe_threat


def test_every_norm_has_a_name_a_symbol_and_a_geometry():
    assert set(typing.get_args(NormName)) == set(SYMBOLS) == set(NORMS)


def test_a_stored_norm_that_is_unknown_is_not_shown_as_another():
    assert describe_threat("l7", 0.5) == "l7 0.5"


@pytest.mark.parametrize("norm", NORMS.values(), ids=NORMS)
def test_a_norms_operations_agree_with_its_order(norm):
    generator = torch.Generator().manual_seed(0)
    shifts = 3 * torch.randn(50, 2, 3, 3, generator=generator)
    torch.testing.assert_close(norm.size(norm.direction(shifts.clone())), torch.ones(50))
    if norm.order > 1:  # an L1 step is shared among several pixels, so it is not the steepest
        gain = (norm.direction(shifts.clone()) * shifts).sum((1, 2, 3))
        dual = shifts.flatten(1).norm(p=1 / (1 - 1 / norm.order), dim=1)
        torch.testing.assert_close(gain, dual)  # Hölder's equality
    torch.testing.assert_close(norm.size(norm.project(shifts.clone(), 0.5)), torch.full([50], 0.5))
    assert 0.9 < norm.size(norm.sample(shifts, generator)).max() <= 1
