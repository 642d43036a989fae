"""Randomized smoothing (Cohen et al., 2019)."""

from typing import ClassVar

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats
from torch import Tensor, nn

import pacrobust as pr

_PIXELS_A_PASS = 2**19
_REPEATS = 10  # enough to catch a model that tosses one coin a pass


@attrs.frozen(kw_only=True)
class Smoothing(pr.Verifier):
    """Certifies the class that the model gives most often under Gaussian noise, in L2.

    The radius is σΦ⁻¹(p), with p the Clopper-Pearson lower bound on that class's probability.
    It abstains unless p is above one half. The noise is not clipped.
    """

    norms: ClassVar[tuple[str, ...]] = ("l2",)
    is_smoothing: ClassVar[bool] = True

    sigma: float = pr.option(
        0.25, "The noise's standard deviation, for pixels in [0, 1]. Train with the same.", above=0
    )
    draws: int = pr.option(
        100_000, "Noisy copies of each image, on which its class's votes are counted.", at_least=1
    )
    selection_draws: int = pr.option(
        100, "Further copies, drawn first, that choose the class.", at_least=1
    )
    confidence: float = pr.option(
        0.999, "The probability with which each image's certificate holds.", above=0, below=1
    )

    def __attrs_post_init__(self) -> None:
        if self.draws <= (too_few := -np.log2(self.failure_chance)):
            raise pr.InputError(
                f"With {self.draws} draws at confidence {self.confidence:g}, smoothing abstains on "
                f"every image. Set draws to at least {int(too_few) + 1}; 1000 or more is usual."
            )

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self.draws + self.selection_draws

    @property
    def failure_chance(self) -> float:
        return 1 - self.confidence

    @torch.no_grad()
    def verify(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
    ) -> pr.Proof:
        # Votes must be independent, so a model that couples a batch gets an image once a pass.
        copies = max(1, _PIXELS_A_PASS // images.numel()) if _is_separable(model, images) else 1
        chosen = self._votes(model, images, self.selection_draws, copies, generator).argmax(1)
        votes = self._votes(model, images, self.draws, copies, generator).gather(1, chosen[:, None])
        radii = torch.from_numpy(self._radii(votes[:, 0].cpu().numpy())).to(images.device)
        predictions = chosen.where(radii > 0, -1)
        verified = (predictions == labels) & (radii >= threat.radius)
        return pr.Proof(verified, predictions=predictions, radii=radii)

    def _votes(
        self, model: nn.Module, images: Tensor, draws: int, copies: int, generator: torch.Generator
    ) -> Tensor:
        """Count how often each class wins for each image. Logits with a NaN vote for none."""
        votes = images.new_zeros((), dtype=torch.int64)
        for done in range(0, draws, copies):
            noise = images.new_empty(min(copies, draws - done), *images.shape)
            noisy = noise.normal_(0, self.sigma, generator=generator).add_(images)
            logits = model(noisy.flatten(0, 1)).unflatten(0, noisy.shape[:2])
            winners = logits.argmax(2).masked_fill_(logits.isnan().any(2), -1)
            classes = torch.arange(logits.shape[2], device=logits.device)
            votes = votes + (winners[..., None] == classes).sum(0)
        return votes

    def _radii(self, votes: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return σΦ⁻¹(p), rounded down, or 0 to abstain."""
        bound = stats.beta.ppf(self.failure_chance, votes.clip(min=1), self.draws - votes + 1)
        radii = self.sigma * stats.norm.ppf(np.where(votes > 0, bound, 0).clip(min=0.5))
        return np.asarray(np.nextafter(radii.astype(np.float32), np.float32(0)))


def _is_separable(model: nn.Module, images: Tensor) -> bool:
    """Say whether an image's logits depend neither on chance nor on the rest of its batch."""
    first, other = images[:1], images[:1] / 2 + 0.1
    logits = torch.stack([model(torch.cat([first, *[other] * n]))[0] for n in (1, 2) * _REPEATS])
    return bool((logits - logits[0]).abs().max() <= 1e-4 * logits.abs().max())
