import numpy as np
import pytest
import torch.utils.checkpoint
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

import pacrobust as pr
from tests.api.networks import DATA, PGD, QUICK, Around, convolutional, seeded


def nested(inner, images):
    def whole(x):
        return checkpoint(inner[2:], inner[:2](x), use_reentrant=True)

    return checkpoint(whole, images, use_reentrant=True)


FORWARDS = {
    "reentrant": lambda inner, x: checkpoint_sequential(inner, 2, x, use_reentrant=True),
    "not reentrant": lambda inner, x: checkpoint(inner, x, use_reentrant=False),
    "nested": nested,
}


@pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
@pytest.mark.parametrize("products", ["exact", "differences"])
@pytest.mark.parametrize("kind", FORWARDS)
def test_checkpointing_changes_no_verdict_and_no_eigenvalue(kind, products):
    models = seeded(convolutional), Around(seeded(convolutional), FORWARDS[kind])
    scores = [pr.evaluate(model, DATA, radius=0.02, attacks=[PGD]) for model in models]
    assert scores[0].robust.tolist() == scores[1].robust.tolist()
    options = QUICK | {"estimator": {"name": "lanczos", "products": products}, "trace_vectors": 0}
    probes = [pr.probe(model, DATA, radius=0.02, **options) for model in models]
    np.testing.assert_allclose(probes[0].eigenvalues, probes[1].eigenvalues, rtol=0.01)
    np.testing.assert_allclose(probes[0].noise, probes[1].noise, rtol=0.05)
    assert issubclass(torch.utils.checkpoint.CheckpointFunction, torch.autograd.Function)
