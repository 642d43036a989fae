import attrs
import numpy as np
import torch
from torch import nn

import pacrobust as pr
from pacrobust.config.settings import PrSettings
from pacrobust.core.source import SplitSource
from pacrobust.core.streams import Streams
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.scoring import Scorer
from tests.small import CPU, network_of

NO_PR = PrSettings(draws=0)


class Threshold(nn.Module):
    """Answers 1 where the mean pixel, after `bend`, is above one half."""

    def __init__(self, bend=lambda x: x):
        super().__init__()
        self.bend = bend

    def forward(self, images):
        margin = 10 * (self.bend(images).mean((1, 2, 3)) - 0.5)
        return torch.stack([torch.zeros_like(margin), margin], 1)


@attrs.frozen(kw_only=True)
class Shift(pr.Attack):
    by: float

    def perturb(self, model, images, labels, threat, **_):
        return images.add_(self.by)


def score_of(pixels, labels, attacks, *, model=Threshold, settings=NO_PR, size=1, losses=False):
    images = np.tile(np.array(pixels, np.float32).reshape(-1, 1, 1, 1), (1, 1, 1, size))
    source = SplitSource(pr.Split(images, np.array(labels)), CPU)
    attacks = [pr.registry.create("attack", a) if isinstance(a, str) else a for a in attacks]
    judge = Judge(network_of(model), Streams(0, CPU))
    scorer = Scorer(
        judge=judge, threat=pr.Threat(radius=0.1), test=source, train=source, losses=losses
    )
    score = scorer.begin()
    scorer.add_attacks(score, attacks)
    scorer.add_pr(score, settings)
    return score


def source_of(pixels):
    images = np.array(pixels, np.float32).reshape(-1, 1, 1, 1)
    return SplitSource(pr.Split(images, np.ones(len(images), int)), CPU)


def judge_of(model, seed=0):
    return Judge(network_of(model), Streams(seed, CPU))
