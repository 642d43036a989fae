"""The network that a command measures, with its data and its settings."""

import contextlib
from pathlib import Path

import attrs

from pacrobust.assembly.datasets import DatasetCache
from pacrobust.config.describe import label_of, name_of
from pacrobust.config.settings import RunConfig
from pacrobust.core import kernels
from pacrobust.core.network import Network
from pacrobust.core.splits import Splits
from pacrobust.loading.factories import Factory
from pacrobust.loading.normalization import spell
from pacrobust.loading.request import Request
from pacrobust.loading.run import Reopened


@attrs.frozen(kw_only=True, eq=False)
class Target:
    """Weights from a run or from a file.

    Attributes:
        config: The run's settings or the defaults, with the request's changes.
        network: In float32 and eval mode.
        origin: The run, if the weights come from one.
        warnings: What a reader of the figures should know about the network.
    """

    request: Request
    config: RunConfig
    splits: Splits
    network: Network
    datasets: DatasetCache
    seed: int
    origin: Reopened | None = None
    warnings: list[str] = attrs.Factory(list)

    @property
    def path(self) -> Path:
        return self.request.path

    @property
    def weights(self) -> str | None:
        """Which of the folder's or the file's weights."""
        return self.request.weights or ("last" if self.origin else None)

    @property
    def model_label(self) -> str:
        model = self.config.model
        return model.path if isinstance(model, Factory) else label_of(model)

    def kernels(self) -> contextlib.AbstractContextManager[None]:
        """Choose CUDA's kernels as the run did, or as the request asks."""
        return kernels.deterministic(self.network.device, self.config.cuda.deterministic)

    def __str__(self) -> str:
        place = [str(self.path), self.weights, self.origin and f"epoch {self.origin.epoch}"]
        return (
            f"{', '.join(str(part) for part in place if part)}\n{self.model_label} on "
            f"{name_of(self.config.dataset)}; normalisation: {spell(self.network.normalization)}"
        )
