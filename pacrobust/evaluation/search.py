"""Running an attack on a batch, and checking the points that it returns."""

import attrs
import torch
from torch import Tensor, nn

from pacrobust.core.batch import Batch
from pacrobust.core.contract import checked_points
from pacrobust.core.interfaces import Attack
from pacrobust.core.threat import Threat
from pacrobust.evaluation import shortcuts
from pacrobust.evaluation.passes import Passes
from pacrobust.evaluation.rounding import ROUNDING, scale
from pacrobust.evaluation.verdicts import is_wrong


@attrs.frozen(eq=False)
class Search:
    """An attack on `model`, which is the network of `passes` or a faster copy of it."""

    passes: Passes
    model: nn.Module
    attack: Attack
    threat: Threat

    def points(
        self, batch: Batch, generator: torch.Generator, *, stop_early: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Return the attack's points, and which of its parts found each."""
        points, part = self.attack.perturb_in_parts(
            self.passes.pieces(self.model),
            batch.images.clone(),
            batch.labels.clone(),
            self.threat,
            generator=generator,
            stop_early=stop_early,
        )
        self.model.eval()
        return checked_points(self.attack, points, batch.images, self.threat), part

    def broken(self, batch: Batch, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Attack with early stopping. Return where the network itself errs, and the parts."""
        points, part = self.points(batch, generator, stop_early=True)
        logits = self._logits(points)
        wrong = is_wrong(logits, batch.labels)
        # The search may have stopped where only its own rounding made the answer wrong.
        first, second = logits.topk(2).values.unbind(1)
        tied = ~wrong & (first - second <= 2 * ROUNDING * scale(logits))
        if len(rows := tied.nonzero()[:, 0]):
            points, part[rows] = self.points(taken(batch, rows), generator)
            wrong[rows] = is_wrong(self._logits(points), batch.labels[rows])
        return wrong, part

    def _logits(self, points: Tensor) -> Tensor:
        return shortcuts.logits_in_pieces(self.passes.pieces(self.passes.network), points)


def taken(batch: Batch, rows: Tensor) -> Batch:
    """Return these rows of a batch of clean images."""
    return Batch(images=batch.images[rows], labels=batch.labels[rows], indices=batch.indices[rows])
