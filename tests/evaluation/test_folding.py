import pytest
from torch import nn

from pacrobust.evaluation.shortcuts import search_copy
from tests.api.networks import IMAGES
from tests.small import network_of


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.linear = nn.Conv2d(1, 4, 3), nn.Linear(16, 2)

    def forward(self, images):
        return self.linear(self.convolution(images).view(images.size(0), -1))


@pytest.mark.filterwarnings("error")
def test_an_acceleration_that_does_not_suit_a_model_prints_nothing(capfd):
    network = network_of(Viewing).eval()
    assert search_copy(network, IMAGES)(IMAGES).equal(network(IMAGES))
    assert capfd.readouterr() == ("", "")
