import pytest
import torch

from pacrobust.curvature.projection import dot, inner, length, project


def test_an_inner_product_of_millions_of_terms_keeps_its_digits():
    vector = torch.randn(30_000_000, generator=torch.Generator().manual_seed(0))
    exact = pytest.approx(float(vector.double().square().sum()), rel=1e-5)
    assert project(vector[None], vector).item() == exact
    assert inner(vector[None], vector[None]).item() == exact
    assert dot(vector, vector) == exact
    assert length(vector) ** 2 == exact


def test_entries_are_paired_by_position_whatever_the_layout():
    left = torch.arange(24.0).view(1, 2, 3, 4)
    right = left.contiguous(memory_format=torch.channels_last)
    assert dot(left, right) == 23 * 24 * 47 / 6
