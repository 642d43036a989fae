"""An exponential moving average (EMA) of weights and buffers."""

import torch

from pacrobust.core.network import Network


class Average:
    """The EMA copy of a network."""

    def __init__(self, network: Network, decay: float) -> None:
        self.network = network.measuring_copy().requires_grad_(False)
        self._decay = decay

    @torch.no_grad()
    def update(self, network: Network, step: int) -> None:
        """Update the EMA after a step, counted from 0.

        The decay starts low, or the average of a short run would be mostly its initialisation.
        """
        decay = min(self._decay, (1 + step) / (10 + step))
        ours = [*self.network.module.parameters(), *self.network.module.buffers()]
        theirs = [*network.module.parameters(), *network.module.buffers()]
        for average, current in zip(ours, theirs, strict=True):
            if average.is_floating_point():
                average.lerp_(current, 1 - decay)
            else:
                average.copy_(current)
