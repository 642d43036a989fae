import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.builtin.methods.toys import method_of
from tests.small import context_of, network_of, with_batch_norm


def test_awp_takes_the_gradient_at_shifted_weights_and_restores_them_exactly(batch):
    network = network_of(with_batch_norm)
    original, shifted = copy.deepcopy(network), copy.deepcopy(network)
    F.cross_entropy(original(batch.images), batch.labels).backward()
    for ours, theirs in zip(shifted.parameters(), original.parameters(), strict=True):
        if ours.dim() > 1:
            ours.data += 0.1 * theirs.data.norm() * theirs.grad / theirs.grad.norm()
    F.cross_entropy(shifted(batch.images), batch.labels).backward()

    method_of("awp", size=0.1, base="standard").backward(network, batch, context_of())
    assert all(map(torch.equal, network.parameters(), original.parameters()))
    torch.testing.assert_close(*([p.grad for p in n.parameters()] for n in (network, shifted)))
    torch.testing.assert_close(list(network.buffers()), list(shifted.buffers()))


@pytest.mark.parametrize("named_weight", [False, True])
def test_awp_can_spare_tensors_that_are_not_named_weight(batch, named_weight):
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 3))
    model.position = nn.Parameter(torch.ones(1, 3))
    model.register_forward_hook(lambda _, __, logits: logits + model.position)
    seen = []
    model.register_forward_pre_hook(lambda *_: seen.append(copy.deepcopy(model.state_dict())))
    method_of("awp", base="standard", named_weight=named_weight).backward(
        model, batch, context_of()
    )
    moved = {name for name in seen[0] if not torch.equal(seen[0][name], seen[1][name])}
    assert moved == ({"1.weight"} if named_weight else {"1.weight", "position"})


def test_awp_is_its_base_before_its_start_epoch(batch):
    awp, network = method_of("awp", size=0.1, start_epoch=3), network_of(with_batch_norm)
    plain = awp.base.loss(network, batch)
    assert torch.equal(awp.backward(network, batch, context_of(epoch=2)), plain)
    assert awp.backward(network, batch, context_of(epoch=3)).mean() > plain.mean()
