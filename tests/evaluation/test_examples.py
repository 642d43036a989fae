import attrs
import numpy as np
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.results.store import decode, encode

RADIUS = 0.1


class Brightest(nn.Module):
    """The class is that of the brightest among the first pixels."""

    def __init__(self, classes):
        super().__init__()
        self.classes, self.scale = classes, nn.Parameter(torch.tensor(10.0))

    def forward(self, images):
        return self.scale * images[:, -1].flatten(1)[:, : self.classes]


def score_of(leads, labels, shape=(1, 4, 4), classes=4, attacks="fgsm"):
    """An image falls exactly if its pixel leads by less than twice the radius."""
    images = torch.full((len(labels), *shape), 0.4)
    images[:, -1].flatten(1)[torch.arange(len(labels)), labels] += torch.tensor(leads)
    data = images, torch.tensor(labels)
    return pr.evaluate(
        Brightest(classes), data, radius=RADIUS, attacks=attacks, examples=6
    ), images.numpy()


pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")


def test_only_broken_images_are_kept_and_each_class_comes_before_any_comes_twice():
    labels = [0] * 8 + [1, 1, 1, 2, 3]
    leads = [0.1] * 8 + [-0.1, 0.5, 0.1, 0.1, 0.5]
    examples = score_of(leads, labels)[0].examples
    assert sorted(examples.positions[:3]) == [0, 10, 11]
    assert examples.positions[3:].tolist() == [1, 2, 3]
    assert examples.labels.tolist() == [labels[place] for place in examples.positions]


def test_the_pixels_and_probabilities_are_those_of_the_closed_form():
    score, images = score_of([0.1, 0.1], [0, 1], classes=2)
    examples = score.examples
    order = np.argsort(examples.positions)
    assert examples.images[order] / 255 == pytest.approx(images, abs=0.51 / 255)
    changes = examples.perturbations[order].reshape(2, -1)[:, :2]
    assert changes == pytest.approx(RADIUS * np.array([[-1, 1], [1, -1]]))
    assert examples.predicted[order].tolist() == [1, 0]
    # The logits differ by 10 × 0.1, first one way and then the other.
    for probabilities in (examples.confidence, examples.predicted_confidence):
        assert probabilities == pytest.approx(1 / (1 + np.exp(-1)), abs=1e-5)


def test_a_later_attack_supplies_what_the_first_did_not_break():
    attacks = [{"name": "pgd", "steps": 1, "step_size": 1e-4, "start": "none"}, "fgsm"]
    assert len(score_of([0.1, 0.1], [0, 1], attacks=attacks)[0].examples.labels) == 2


def test_a_robust_model_has_no_examples():
    assert score_of([0.5, 0.5], [0, 1])[0].examples is None


def test_large_images_of_many_channels_are_stored_small():
    score = score_of([0.1] * 6, [0, 1] * 3, shape=(5, 224, 224), classes=2)[0]
    run = pr.Run(name="a", seed=0, config={}, provenance={}, evaluation={"last": score})
    content = encode(run)
    stored = decode(content, None).evaluation["last"].examples
    assert (stored.images.shape, stored.stride, stored.channel) == ((6, 1, 112, 112), 2, 4)
    assert len(content) < 200_000
    for name, value in attrs.asdict(score.examples).items():
        assert np.array_equal(getattr(stored, name), value)
