"""Batches that come from two sources."""

from collections.abc import Iterator

import attrs
import torch

import pacrobust as pr


@attrs.frozen
class Mixture(pr.Source):
    """Replaces a share of each batch by draws from a pool, so an epoch keeps its steps.

    The pool's examples are numbered after the main source's.
    """

    main: pr.Source
    pool: pr.Source
    share: float

    def __len__(self) -> int:
        return len(self.main) + len(self.pool)

    def steps(self, batch_size: int) -> int:
        return self.main.steps(batch_size)

    def epoch(self, batch_size: int, generator: torch.Generator) -> Iterator[pr.Batch]:
        return (self._mix(batch, generator) for batch in self.main.epoch(batch_size, generator))

    def draw(self, batch_size: int, generator: torch.Generator) -> pr.Batch:
        return self._mix(self.main.draw(batch_size, generator), generator)

    def _mix(self, batch: pr.Batch, generator: torch.Generator) -> pr.Batch:
        drawn = self.pool.draw(round(self.share * len(batch)), generator)
        kept = len(batch) - len(drawn)
        return pr.Batch(
            images=torch.cat([batch.images[:kept], drawn.images]),
            labels=torch.cat([batch.labels[:kept], drawn.labels]),
            indices=torch.cat([batch.indices[:kept], drawn.indices + len(self.main)]),
        )
