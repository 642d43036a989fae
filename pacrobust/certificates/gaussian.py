"""A diagonal Gaussian over a network's trainable weights."""

import hashlib
from typing import Self

import attrs
import torch
from torch import Tensor, nn


def random_weights(network: nn.Module) -> dict[str, nn.Parameter]:
    """Return the weights that a Gaussian covers. All else in a network stays the prior's."""
    return {name: weight for name, weight in network.named_parameters() if weight.requires_grad}


@torch.no_grad()
def assign(weights: list[nn.Parameter], vector: Tensor) -> None:
    """Copy one long vector into the weights."""
    for weight, piece in zip(weights, vector.split([w.numel() for w in weights]), strict=True):
        weight.copy_(piece.view(weight.shape))


@attrs.frozen(eq=False)
class Gaussian:
    """A mean and a standard deviation for each weight, as two vectors."""

    mean: Tensor
    std: Tensor

    @classmethod
    def around(cls, network: nn.Module, std: float) -> Self:
        """Return the Gaussian with this spread around a network's present weights."""
        mean = torch.cat([w.detach().reshape(-1) for w in random_weights(network).values()])
        return cls(mean, torch.full_like(mean, std))

    def sample(self, generator: torch.Generator) -> Tensor:
        """Draw one vector of weights."""
        noise = torch.empty_like(self.mean).normal_(generator=generator)
        return torch.addcmul(self.mean, self.std, noise)

    def kl(self, prior: "Gaussian") -> float:
        """Return KL(self‖prior) in float64, from the very numbers that `sample` uses."""
        mean, std, centre, spread = (
            vector.cpu().double() for vector in (self.mean, self.std, prior.mean, prior.std)
        )
        log_ratio = 2 * (std / spread).log()
        terms = ((mean - centre) / spread).square() + (log_ratio.expm1() - log_ratio)
        return float(terms.sum()) / 2

    def fingerprint(self) -> str:
        """Return a hash of both vectors."""
        content = b"".join(vector.cpu().numpy().tobytes() for vector in (self.mean, self.std))
        return hashlib.sha256(content).hexdigest()[:16]
