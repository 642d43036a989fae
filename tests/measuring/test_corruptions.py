"""Scoring corruptions, on models whose accuracy is known."""

import attrs
import numpy as np
import pytest
import torch
from scipy.stats import norm
from torch import nn

import pacrobust as pr
from pacrobust.evaluation.judge import Judge
from tests.small import bench, without_timings

VALUES = torch.linspace(0.301, 0.699, 400)
DATA = VALUES.view(-1, 1, 1, 1), (VALUES > 0.5).long()


class Threshold(nn.Module):
    def __init__(self, noise=0.0):
        super().__init__()
        self.noise = noise

    def forward(self, images):
        lead = images.flatten(1).mean(1) - 0.5
        if self.noise:
            lead = lead + self.noise * torch.randn_like(lead)
        return torch.stack([-lead, lead], 1)


@attrs.frozen(kw_only=True)
class Offsets(pr.Corruption):
    offsets: tuple[float, ...] = (0.0,)

    def distortions(self, data, root):
        return [
            pr.Distortion("add", 1),
            pr.Distortion("add", 2),
            pr.Distortion("x", 4, in_mean=False),
        ]

    def corrupt(self, images, distortion, generator):
        return ((images + distortion.severity * each).clamp(0, 1) for each in self.offsets)


class GlobalNoise(Offsets):
    def corrupt(self, images, distortion, generator):
        yield (images + 0.1 * torch.randn_like(images)).clamp(0, 1)


def scored(corruption, model=None, seed=0):
    options = {"radius": 0.01, "attacks": [], "corruptions": [corruption], "seed": seed}
    (outcome,) = pr.evaluate(model or Threshold(), DATA, **options).corruptions.values()
    return outcome


def test_each_image_meets_its_worst_candidate():
    outcome = scored(Offsets(offsets=(0.02, 0.0, -0.02)))
    margins = (VALUES - 0.5).abs().numpy()
    assert (outcome.correct == (margins > np.array([[0.02], [0.04], [0.08]]))).all()
    assert (outcome.accuracy.value, outcome.accuracy.size) == (pytest.approx(0.85), 400)
    assert outcome.accuracy_of("x").value == pytest.approx(0.6)
    assert outcome.accuracy_of(severity=2).value == pytest.approx(0.8)
    with pytest.raises(pr.InputError, match="severity 4 was not scored"):
        outcome.accuracy_of(severity=4)


@pytest.mark.parametrize("offsets", [(0.0,) * 12, (0.0, 0.05, -0.05)])
def test_a_random_model_is_not_punished_for_the_number_of_candidates(offsets):
    outcome = scored(Offsets(offsets=offsets), Threshold(noise=0.1))
    expected = norm.cdf(((VALUES - 0.5).abs().numpy() - max(offsets)) / 0.1).mean()
    assert outcome.accuracy_of("add", 1).value == pytest.approx(expected, abs=0.06)


def test_every_seed_meets_the_same_images_even_from_the_global_generator():
    first, second = (scored(GlobalNoise(), seed=seed).correct for seed in (0, 1))
    assert (first == second).all()
    assert (first[0] != first[1]).any()


def test_corruptions_join_a_finished_run_and_resume(tmp_path, monkeypatch):
    brief = {"train__epochs": 1, "probe__every": 0, "evaluate__every": 0, "dataset__test_size": 300}
    chosen = {"evaluate__corruptions": [{"name": "generated", "types": ["fog", "shot_noise"]}]}
    whole = bench(tmp_path, "whole", **brief, **chosen)["at", 0]
    plain = bench(tmp_path, **brief)["at", 0]
    each_batch, passes = Judge.each_batch, []

    def counted(judge, source, verdict, key, partial=None, *more):
        def watched(batch, generator):
            passes.append(key)
            if len(passes) == 8:
                raise KeyboardInterrupt
            return verdict(batch, generator)

        return each_batch(
            judge, source, watched if key[0] == "corruption" else verdict, key, partial, *more
        )

    monkeypatch.setattr(Judge, "each_batch", counted)
    monkeypatch.setattr("pacrobust.storage.checkpoint.COMMIT_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        bench(tmp_path, **brief, **chosen)
    bench(tmp_path, **brief, **chosen)
    added = bench(tmp_path, **brief, **chosen)["at", 0]
    assert len(passes) == 10 * 2 + 1
    assert without_timings(added.evaluation) == without_timings(whole.evaluation)
    assert added.evaluation["last"].robust_accuracy == plain.evaluation["last"].robust_accuracy
