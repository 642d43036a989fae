"""An exponential moving average of weights and buffers."""

import torch

from pacrobust.core.network import Network


class Average:
    """A copy of a network that trails it."""

    def __init__(self, network: Network, decay: float) -> None:
        self.network = network.measuring_copy().requires_grad_(False)
        self._decay = decay

    @torch.no_grad()
    def update(self, network: Network) -> None:
        """Move towards the network by one step."""
        ours = [*self.network.module.parameters(), *self.network.module.buffers()]
        theirs = [*network.module.parameters(), *network.module.buffers()]
        for average, current in zip(ours, theirs, strict=True):
            if average.is_floating_point():
                average.lerp_(current, 1 - self._decay)
            else:
                average.copy_(current)
