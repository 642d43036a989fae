import numpy as np
import pytest

from pacrobust.evaluation.collapse import collapse


@pytest.mark.parametrize(
    ("robust", "loss", "warns"),
    [
        ([0.2, 0.4, 0.01], [1.5, 1.3, 0.4], True),
        ([0.2, 0.4, 0.01, 0.0], [1.5, 1.3, 0.4, 0.3], False),  # it is said once
        ([0.2, 0.4, 0.1], [1.5, 1.3, 2.3], False),  # the whole model fell apart
        ([0.2, 0.4, 0.3], [1.5, 1.3, 1.2], False),
    ],
)
def test_a_collapse_is_robustness_vanishing_while_the_loss_falls(robust, loss, warns):
    columns = {"train_robust_accuracy": robust, "train_loss": loss, "epoch": range(len(loss))}
    assert (collapse({name: np.array(c) for name, c in columns.items()}) is not None) == warns
