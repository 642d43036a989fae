import attrs
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.core.network import build_network
from pacrobust.core.streams import Streams
from tests.small import CPU

SPEC = pr.Spec(channels=3, height=4, width=4, classes=5)


@attrs.frozen(kw_only=True)
class Given(pr.Model):
    make: object

    def build(self, spec):
        return self.make()


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 2, 3), nn.Linear(8, 5)

    def forward(self, images):
        return self.head(self.conv(images).view(len(images), -1))


def built(make, precision="float32"):
    normalization = pr.Normalization((0.1, 0.2, 0.3), (0.5, 1, 2))
    return build_network(Given(make=make), SPEC, normalization, Streams(0, CPU), precision)


def convolutional():
    return nn.Sequential(nn.Conv2d(3, 5, 4), nn.Flatten())


@pytest.mark.parametrize(("make", "fast"), [(convolutional, True), (Viewing, False)])
def test_the_network_normalises_and_goes_channels_last_where_it_can(make, fast):
    network, images = built(make), torch.linspace(0, 1, 96).view(2, 3, 4, 4)
    mean, std = (torch.tensor(v).view(3, 1, 1) for v in ((0.1, 0.2, 0.3), (0.5, 1, 2)))
    assert torch.allclose(network(images), network.module((images - mean) / std), atol=1e-6)
    assert (network.layout == torch.channels_last) == fast


def test_bfloat16_is_for_training_and_a_measuring_copy_is_float32():
    images = torch.linspace(0, 1, 96).view(2, 3, 4, 4)
    low, exact = built(convolutional, "bfloat16"), built(convolutional)
    assert low(images).dtype == torch.float32
    assert not torch.equal(low(images), exact(images))
    assert torch.equal(low.measuring_copy()(images), exact(images))


def test_a_model_with_the_wrong_number_of_classes_is_refused():
    with pytest.raises(pr.InputError, match=r"\(N, 5\).*\(2, 48\)"):
        built(nn.Flatten)
