import pytest
import torch
import torchvision
from torch import nn

from tests.builtin.models.peers import build


@pytest.mark.parametrize(
    ("name", "peer"), [("resnet18", "resnet18"), ("wide-resnet50-2", "wide_resnet50_2")]
)
def test_resnets_are_torchvisions_with_a_small_stem(name, peer):
    network, images = build(name), torch.randn(2, 3, 16, 16)
    with torch.device("meta"):
        reference = torchvision.models.get_model(peer, num_classes=10)
        reference.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    reference.maxpool = nn.Identity()
    reference.load_state_dict(network.state_dict(), assign=True)
    torch.testing.assert_close(network(images), reference.eval()(images))
