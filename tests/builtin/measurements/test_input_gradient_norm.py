import numpy as np
import pytest
import torch
from scipy.special import softmax
from torch import nn

from tests.builtin.measurements.toys import STD, measured


@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2), ("l1", np.inf)])
@pytest.mark.parametrize("size", [1000, 12])
def test_a_linear_models_input_gradient_is_its_weights_times_its_error(norm, dual, size):
    linear, weights = nn.Linear(16, 3, bias=False), np.random.default_rng(0).normal(size=(3, 16))
    linear.weight.data = torch.tensor(weights * STD, dtype=torch.float32)
    module = nn.Sequential(nn.Flatten(), nn.Dropout(0.5), linear)
    taken, snapshot = measured("input-gradient-norm", module, norm, size=size)
    for split in ("train", "test"):
        batches = list(snapshot.batches(split, size))
        images = np.concatenate([batch.images.flatten(1) for batch in batches])
        labels = np.concatenate([batch.labels for batch in batches])
        gradients = (softmax(images @ weights.T, axis=1) - np.eye(3)[labels]) @ weights
        for name, order in (("l2", 2), ("dual", dual)):
            expected = np.linalg.norm(gradients, order, axis=1).mean()
            assert taken.values[f"{split}_{name}"] == pytest.approx(expected, rel=1e-5)


def test_it_can_leave_the_test_images_unread():
    module = nn.Sequential(nn.Flatten(), nn.Linear(16, 3))
    both, alone = (measured("input-gradient-norm", module, test=each)[0] for each in (True, False))
    assert (both.held_out, alone.held_out) == (("test",), ())
    assert alone.values["train_l2"] == both.values["train_l2"]
    assert np.isnan(alone.values["test_l2"])
