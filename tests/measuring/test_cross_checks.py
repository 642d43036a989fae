import pytest
import torch
from torch import nn

import pacrobust as pr


@pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
@pytest.mark.parametrize(("threshold", "is_exact"), [(0.9, True), (0.55, False)])
def test_proofs_of_all_unbroken_images_answer_a_sign_of_masking(threshold, is_exact):
    """The gradient is zero below the threshold, and class 1 wins just above it."""
    model = nn.Sequential(nn.Flatten(), nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 2))
    values = [[[1.0]], [-threshold], [[0.0], [1e3]], [3.0, 0.0]]
    model.load_state_dict(dict(zip(model.state_dict(), map(torch.tensor, values), strict=True)))
    data = torch.full((20, 1, 1, 1), 0.5), torch.zeros(20, dtype=torch.long)
    attack = {"name": "pgd", "steps": 2, "start": "none"}
    score = pr.evaluate(model, data, radius=0.1, attacks=[attack], verifier="ibp")
    assert any("too high" in text for text in score.warnings)
    assert any("is exact" in text for text in score.warnings) == is_exact
