"""Stored runs are pooled, and their teachers and certificates named, by their settings' tables."""

import pytest

import pacrobust as pr
from pacrobust.config.describe import to_table
from pacrobust.config.settings import PrSettings

FORMAT_1 = {
    ("attack", "widest"): "name candidates steps scaled_step_size descent_steps distance",
    ("attack", "random"): "name distribution scale",
    ("method", "awp"): "name base size start_epoch",
    ("estimator", "lanczos"): "name tolerance products",
}


@pytest.mark.parametrize(("kind", "name"), FORMAT_1)
def test_an_option_that_came_later_is_not_stored_at_its_default(kind, name):
    component = pr.registry.create(kind, name)
    assert list(to_table(component)) == FORMAT_1[kind, name].split()
    assert len(to_table(component, whole=True)) > len(to_table(component))


def test_it_is_stored_once_it_is_set():
    assert "strict" not in to_table(PrSettings())
    assert to_table(PrSettings(strict=True))["strict"] is True
