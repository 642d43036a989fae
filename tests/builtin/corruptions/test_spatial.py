"""The grid of rotations and translations, against NumPy's exact ones."""

import numpy as np
import pytest
import torch

import pacrobust as pr
from pacrobust_builtin.corruptions.spatial import Spatial

BOTH = pr.Distortion("rotation and translation")


def test_the_grid_is_every_rotation_followed_by_every_translation():
    image = np.random.default_rng(0).random((6, 6), np.float32)
    spatial = Spatial(degrees=90, pixels=2, rotations=3, translations=3)
    found = torch.cat(list(spatial.corrupt(torch.tensor(image)[None, None], BOTH, None)))[:, 0]
    padded = [np.pad(np.rot90(image, turns), 2) for turns in (-1, 0, 1)]
    expected = np.array(
        [p[y : y + 6, x : x + 6] for p in padded for y in (0, 2, 4) for x in (0, 2, 4)]
    )
    assert len(found) == len(expected)
    assert np.abs(found.numpy() - expected[:, None]).max((2, 3)).min(1).max() < 1e-5


def test_the_default_is_the_published_grid():
    dot = torch.zeros(1, 1, 28, 28)
    dot[..., 10, 10] = 1
    assert sum(1 for _ in Spatial().corrupt(dot, BOTH, None)) == 31 * 5 * 5
    moved = Spatial().corrupt(dot, pr.Distortion("translation"), None)
    columns = {round(float(each.sum((0, 1, 2)) @ torch.arange(28.0)), 3) for each in moved}
    assert columns == {7, 8.5, 10, 11.5, 13}


def test_a_grid_without_the_clean_image_is_refused():
    with pytest.raises(pr.InputError, match="odd"):
        Spatial(rotations=30)
