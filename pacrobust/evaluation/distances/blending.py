"""An error that takes no gradient to find: on the way to an image of another class."""

import torch
from torch import Tensor

from pacrobust.evaluation.distances.nearest import Nearest, per_image
from pacrobust.evaluation.verdicts import is_wrong

_CLEARLY_NEARER = 0.9
_BISECTIONS = 14


def blend(nearest: Nearest, anchors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rows for which that beats the distance so far, the errors' classes and shifts."""
    images, norm = nearest.images, nearest.norm
    answers = nearest.logits(anchors).argmax(1)
    apart = torch.stack([norm.size(each - images) for each in anchors], 1)
    apart, chosen = apart.masked_fill(answers == nearest.labels[:, None], torch.inf).min(1)
    share = (_CLEARLY_NEARER * nearest.distances / apart).nan_to_num(0.0).clamp(max=1)
    far = images.lerp(anchors[chosen], per_image(share, images))
    logits = nearest.logits(far)
    rows = is_wrong(logits, nearest.labels).nonzero()[:, 0]
    near, far, classes = images[rows], far[rows], logits[rows].argmax(1)
    for _ in range(_BISECTIONS if len(rows) else 0):
        middle = near.lerp(far, 0.5)
        logits = nearest.logits(middle)
        wrong = is_wrong(logits, nearest.labels[rows])
        classes = torch.where(wrong, logits.argmax(1), classes)
        wrong = per_image(wrong, middle)
        near, far = torch.where(wrong, near, middle), torch.where(wrong, middle, far)
    nearest.offer(rows, far)
    return rows, classes, far - images[rows]
