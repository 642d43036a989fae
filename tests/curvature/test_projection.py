import pytest
import torch

from pacrobust.curvature.projection import project


def test_an_inner_product_of_millions_of_terms_keeps_its_digits():
    vector = torch.randn(30_000_000, generator=torch.Generator().manual_seed(0))
    exact = float(vector.double().square().sum())
    assert project(vector[None], vector).item() == pytest.approx(exact, rel=1e-5)
