"""The kind of component that proves robustness."""

import abc
from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

from pacrobust.core.threat import Threat


@attrs.frozen(eq=False)
class Proof:
    """What a verifier found for a batch. An image that is neither verified nor broken is unknown.

    Attributes:
        verified: Whether every point within the threat gets the image's label.
        counterexamples: A misclassified point for each image, or else the image itself. The engine
            checks them as it checks an attack's.
        predictions: For smoothing, the smoothed classifier's class, or −1 where it abstains.
        radii: For smoothing, the radius within which that class stays, or 0 where it abstains.
    """

    verified: Tensor
    counterexamples: Tensor | None = attrs.field(default=None, kw_only=True)
    predictions: Tensor | None = attrs.field(default=None, kw_only=True)
    radii: Tensor | None = attrs.field(default=None, kw_only=True)


@attrs.frozen(kw_only=True)
class Verifier(abc.ABC):
    """Proves that no point within a threat changes an image's class.

    The engine gives it the images that no attack broke, and audits it on some that one did.

    Attributes:
        norms: The norms that it has a proof for.
        cost: About how many forward passes an image takes. Cheaper verifiers run first, and slow
            ones get smaller batches. It may be a property, if options decide it.
        is_smoothing: It certifies a smoothed classifier and not the model. It then gets all images,
            returns `predictions` and `radii`, and stays out of verified accuracy.
    """

    component_kind: ClassVar[str] = "verifier"
    norms: ClassVar[tuple[str, ...]] = ("linf",)
    cost: ClassVar[float] = 100
    is_smoothing: ClassVar[bool] = False

    @property
    def failure_chance(self) -> float:
        """For smoothing, the most probability with which one image's certificate is wrong."""
        return 0.0

    def check_model(self, model: nn.Module, images: Tensor) -> None:  # noqa: B027 (optional)
        """Raise an `InputError`, before any work, if it cannot verify this model."""

    @abc.abstractmethod
    def verify(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: Threat,
        *,
        generator: torch.Generator,
    ) -> Proof:
        """Return what can be proved of each image.

        Args:
            model: From images in [0, 1] to logits, in float32 and eval mode. It stays as it is,
                and its weights may differ from one call to the next.
            images: The clean images, which stay as they are.
            labels: Their classes.
            threat: The ball, which is cut to the pixel range.
            generator: The only source of randomness, on the images' device.
        """
