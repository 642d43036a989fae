"""The verdict at given points: on one pass, or for a random network on fresh draws."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pacrobust.core.batch import Batch
from pacrobust.evaluation import shortcuts
from pacrobust.evaluation.passes import Passes
from pacrobust.evaluation.rounding import differ

WRONG, LOSS, CHANCE = range(3)
"""The columns of a verdict. Only a random network's has the last."""

_CHANCE_DRAWS = 16
_BATCH_DRAWS = 32


def is_wrong(logits: Tensor, labels: Tensor) -> Tensor:
    """Logits that are not finite are wrong."""
    return (logits.argmax(1) != labels) | ~torch.isfinite(logits).all(1)


@torch.no_grad()
def single(model: nn.Module, points: Tensor, labels: Tensor) -> Tensor:
    """Return a row of (wrong, loss) for each point."""
    logits = model(points)
    loss = F.cross_entropy(logits, labels, reduction="none").float()
    wrong = is_wrong(logits, labels)
    return torch.stack([wrong.float(), loss.nan_to_num(torch.inf, torch.inf)], dim=1)


def drawn(passes: Passes, batch: Batch, points: Tensor) -> Tensor:
    """Return a row of (wrong, loss, chance) for each point.

    The loss and the chance of a correct answer are means over some draws, and `wrong` comes from
    another one, so choosing points by them leaves it unbiased. The random numbers depend on the
    batch's position alone: equal points get equal verdicts.
    """
    first = int(batch.indices[0])
    with passes.scoring("chance", first):
        draws = [single(passes.network, points, batch.labels) for _ in range(_CHANCE_DRAWS)]
    mean = torch.stack(draws).mean(0)
    apart = _rows_are_independent(passes, batch.images)
    with passes.scoring("fresh", first):
        wrong = is_wrong(_fresh_logits(passes.network, points, apart=apart), batch.labels)
    return torch.stack([wrong.float(), mean[:, LOSS], 1 - mean[:, WRONG]], dim=1)


def worse(clean: Tensor, attacked: Tensor) -> Tensor:
    """Return each image's worse verdict, by the rule of `results.outcomes.worst_of`."""
    if clean.shape[1] <= CHANCE:
        return torch.maximum(clean, attacked)
    lead = clean[:, CHANCE] - attacked[:, CHANCE]
    chosen = torch.where(lead == 0, attacked[:, LOSS] > clean[:, LOSS], lead > 0)
    return torch.where(chosen[:, None], attacked, clean)


@torch.no_grad()
def _fresh_logits(network: nn.Module, points: Tensor, *, apart: bool) -> Tensor:
    """Give each image a call of its own, since one call's images may share their noise.

    If the logits depend on the rest of the batch, several calls on all of it take turns.
    """
    if apart:
        return torch.cat([shortcuts.never_alone(network, each) for each in points.split(1)])
    calls = torch.stack([network(points) for _ in range(min(_BATCH_DRAWS, len(points)))])
    rows = torch.arange(len(points), device=points.device)
    return calls[rows % len(calls), rows]


@torch.no_grad()
def _rows_are_independent(passes: Passes, images: Tensor) -> bool:
    """Say whether, under the same random numbers, the other images leave one's logits alone."""
    kept, answers = images[:2], []
    for others in (kept, 1 - kept):
        with passes.scoring("trial"):
            answers.append(passes.network(torch.cat([kept, others]))[: len(kept)])
    return not differ(*answers)
