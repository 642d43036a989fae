"""A fully connected network."""

import itertools

import attrs
from torch import nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Mlp(pr.Model):
    """A fully connected ReLU network on the flattened image."""

    widths: tuple[int, ...] = pr.option(
        (256, 256), "Units in each hidden layer. Empty: a linear model.", at_least=1, at_most=10**7
    )

    def build(self, spec: pr.Spec) -> nn.Module:
        sizes = (spec.channels * spec.height * spec.width, *self.widths)
        network = nn.Sequential(nn.Flatten())
        for inputs, outputs in itertools.pairwise(sizes):
            network.extend([nn.Linear(inputs, outputs), nn.ReLU()])
        return network.append(nn.Linear(sizes[-1], spec.classes))
