import numpy as np
import pytest
from torch import nn

import pacrobust as pr
from tests.api.networks import DATA, PGD, REPARAMETRISED, SAME_FUNCTION, linear, truly_robust

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")


@pytest.mark.parametrize(("norm", "radius", "order"), [("linf", 0.02, 1), ("l2", 0.08, 2)])
def test_a_linear_models_verdicts_are_the_closed_forms(norm, radius, order):
    score = pr.evaluate(linear(), DATA, radius=radius, norm=norm)
    assert score.clean_accuracy == 1
    assert 0.2 < score.robust_accuracy < 0.9
    np.testing.assert_array_equal(score.robust, truly_robust(radius, order))
    assert "pgd-20" in repr(score)


@pytest.mark.parametrize("kind", [*SAME_FUNCTION, *REPARAMETRISED])
def test_wrappers_and_number_types_keep_the_verdicts(kind):
    model = (SAME_FUNCTION | REPARAMETRISED)[kind](linear())
    score = pr.evaluate(model, DATA, radius=0.02, attacks=[{"name": "pgd", "steps": 10}])
    allowed = 1 if kind == "bfloat16" else 0  # it rounds the weights
    assert (score.robust != truly_robust(0.02, 1).numpy()).sum() <= allowed
    assert not score.warnings


@pytest.mark.filterwarnings("ignore:Random noise is stronger")
def test_masked_gradients_raise_a_warning():
    class Rounding(nn.Module):
        def forward(self, images):
            return (images * 255).round() / 255

    with pytest.warns(pr.RobustnessWarning, match="gradient is zero"):
        pr.evaluate(nn.Sequential(Rounding(), linear()), DATA, radius=0.02, attacks=PGD)
