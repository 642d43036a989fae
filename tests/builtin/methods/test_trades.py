import pytest
import torch

import pacrobust as pr
from tests.builtin.methods.toys import method_of
from tests.small import context_of, network_of, with_batch_norm


@pytest.mark.parametrize("attack", ["fgsm", {"start": "none"}])
def test_trades_refuses_an_attack_that_starts_where_its_gradient_is_zero(attack):
    with pytest.raises(pr.InputError, match="random start"):
        method_of("trades", attack=attack)


def test_trades_takes_its_first_step_in_float32_under_bfloat16(batch):
    method, network = method_of("trades", attack={"steps": 1}), network_of(with_batch_norm)
    exact = method.perturb(network, batch, context_of()).adversarial
    network.precision = "bfloat16"
    assert torch.equal(method.perturb(network, batch, context_of()).adversarial, exact)
    assert (network.precision, network.training) == ("bfloat16", True)
