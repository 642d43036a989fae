"""The kind of component that changes test images without a ball."""

import abc
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

import attrs
import torch
from torch import Tensor

from pacrobust.config.options import option
from pacrobust.core.data import Data, Split


@attrs.frozen(eq=False)
class Distortion:
    """One type of corruption at one severity. It gets an accuracy of its own.

    Attributes:
        name: The type, such as "fog".
        severity: Counted from 1, the mildest. 0 for a type that has no severities.
        images: Stored images with their labels, in place of the test images. Row i shows the same
            thing in all of a corruption's distortions.
        in_mean: Whether it counts in the corruption's mean accuracy.
    """

    name: str
    severity: int = 0
    images: Split | None = attrs.field(default=None, kw_only=True)
    in_mean: bool = attrs.field(default=True, kw_only=True)


@attrs.frozen(kw_only=True)
class Corruption(abc.ABC):
    """Proposes distorted images, without seeing the model. The engine gives the verdicts.

    It is no part of a run's identity, or of robust accuracy.
    """

    component_kind: ClassVar[str] = "corruption"

    size: int | None = option(
        None,
        "Images for each distortion: a stratified sample, the same for every seed. Unset: as many "
        "as there are test images.",
        at_least=1,
    )

    @abc.abstractmethod
    def distortions(self, data: Data, root: Path) -> Sequence[Distortion]:
        """List what is scored. It is called before training too, so it should be quick.

        Raise `InputError` for a dataset that does not suit, and `MissingDataError` for files that
        the data folder `root` lacks.
        """

    def corrupt(
        self, images: Tensor, distortion: Distortion, generator: torch.Generator
    ) -> Iterable[Tensor]:
        """Yield one distorted batch in [0, 1], or several, of which each image's worst counts.

        `images` stay as they are. `generator` is on the CPU, and the same for every model and
        device. Stored images need no change, so by default they are yielded as they are.
        """
        yield images

    def download(self, root: Path) -> None:  # noqa: B027
        """Fetch the files that `distortions` found missing."""
