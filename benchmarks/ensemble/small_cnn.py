"""A plugin with a network like Madry et al.'s for MNIST, which learns to threshold its pixels."""

import attrs
from torch import nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class SmallCnn(pr.Model):
    """Two convolutions with max pooling, and one hidden linear layer."""

    def build(self, spec: pr.Spec) -> nn.Module:
        channels, height, width = spec.channels, spec.height, spec.width
        return nn.Sequential(
            *(nn.Conv2d(channels, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * (height // 4) * (width // 4), 128), nn.ReLU()),
            nn.Linear(128, spec.classes),
        )


@pr.hookimpl
def pacrobust_models() -> list[pr.Entry]:
    """Offer the network."""
    return [pr.Entry("small-cnn", SmallCnn)]
