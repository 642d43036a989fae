import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from tests.api.networks import DATA, IMAGES, QUICK, convolutional, seeded
from tests.small import Normed, bench

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")


@pytest.mark.parametrize("products", ["exact", "differences"])
@pytest.mark.parametrize(
    "script",
    [torch.jit.script, lambda model: nn.Sequential(torch.jit.script(model[:3]), model[3:])],
)
def test_a_scripted_module_is_probed_like_the_plain_one_and_left_alone(script, products):
    plain, scripted = seeded(convolutional), script(seeded(convolutional))
    options = QUICK | {"estimator": {"name": "lanczos", "products": products}, "trace_vectors": 0}
    first, second = (pr.probe(model, DATA, radius=0.05, **options) for model in (plain, scripted))
    np.testing.assert_allclose(second.eigenvalues, first.eigenvalues, rtol=0.01)
    assert all(weight.grad is None for weight in scripted.parameters())
    torch.testing.assert_close(list(scripted.buffers()), list(plain.buffers()))


def test_a_traced_module_is_said_to_keep_its_mode():
    with pytest.warns(pr.RobustnessWarning, match="keeps the mode"):
        pr.evaluate(torch.jit.trace(convolutional().eval(), IMAGES), DATA, radius=0, attacks=[])


class Scripted(Normed):
    def build(self, spec):
        return torch.jit.script(super().build(spec))


def test_a_scripted_model_trains_in_a_suite_as_the_plain_one(tmp_path):
    changes = {"train__epochs": 1, "train__ema": 0.5, "method__statistics": "batch"}
    found = []
    for model in (Normed, Scripted):
        pr.registry.register("model", f"test-{model.__name__}", model)
        run = bench(tmp_path, model.__name__, model=f"test-{model.__name__}", **changes)["at", 0]
        assert (run.status, run.notes) == ("finished", [])
        weights = pr.load_snapshot(tmp_path / model.__name__ / "at-seed0", "last_ema").model
        found.append((dict(weights.state_dict()), run.probes["eigenvalues"]))
    torch.testing.assert_close(*found, rtol=0.01, atol=1e-4)
