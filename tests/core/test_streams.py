import random

import numpy as np
import torch

from pacrobust.core.streams import Streams
from tests.small import CPU, bench, same_weights


def test_methods_under_one_seed_share_initialisation_and_order(tmp_path):
    bench(tmp_path, more='[runs.plain]\nmethod = "standard"', threat__radius=0, probe__every=0)
    assert same_weights(tmp_path / "out/at-seed0", tmp_path / "out/plain-seed0")


def test_a_stream_stands_in_for_all_global_generators_and_restores_them():
    def draw():
        return random.random(), np.random.rand(), torch.rand(1).item()  # noqa: NPY002

    def inside(*key):
        with Streams(0, CPU).as_global(*key):
            return draw()

    with Streams(1, CPU).as_global("outer"):
        undisturbed = draw()
    with Streams(1, CPU).as_global("outer"):
        first, again, other = inside("a", 1), inside("a", 1), inside("a", 2)
        assert draw() == undisturbed
    assert first == again
    assert all(a != b for a, b in zip(first, other, strict=True))
