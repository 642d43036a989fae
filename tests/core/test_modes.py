import pytest
import torch

from pacrobust.core.modes import frozen_statistics
from tests.small import network_of, with_batch_norm


@pytest.mark.parametrize("statistics", ["batch", "running"])
def test_frozen_statistics_leave_buffers_and_flags_as_they_were(statistics):
    network, images = network_of(with_batch_norm), torch.linspace(0, 1, 64).view(4, 1, 4, 4)
    network.module[4].eval()
    before = [b.clone() for b in network.buffers()], [m.training for m in network.modules()]
    with frozen_statistics(network, statistics):
        logits = network(images)
    assert all(map(torch.equal, network.buffers(), before[0]))
    assert [module.training for module in network.modules()] == before[1]
    assert torch.equal(logits, network.train(statistics == "batch")(images))
