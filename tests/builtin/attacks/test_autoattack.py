import sys

import pytest
import torch
from torch import nn

import pacrobust as pr
from tests.builtin.attacks.toys import L2, attack, convolutional, linear, margin, worst_margin


def test_a_missing_package_is_reported_before_anything_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyautoattack", None)
    with pytest.raises(pr.InputError, match="pip install pyautoattack"):
        pr.registry.create("attack", "autoattack")


@pytest.mark.usefixtures("short_autoattack")
class TestWithThePackage:
    @pytest.mark.parametrize("classes", [2, 3, 8, 12])
    def test_it_breaks_exactly_the_examples_that_can_be_broken(self, classes, caplog):
        model, images, labels = linear(classes)
        threat = pr.Threat(radius=0.02)
        breakable = worst_margin(model, images, labels, threat) > 0
        points = attack("autoattack", model, images, labels, threat)
        assert 0 < breakable.sum() < len(images)
        assert torch.equal(margin(model, points, labels) > 0, breakable)
        assert not caplog.records

    def test_a_debugger_stays_attached(self):
        def tracer(frame, event, argument):
            return None

        before = sys.gettrace()
        sys.settrace(tracer)
        try:
            attack("autoattack", *convolutional(2), L2)
            assert sys.gettrace() is tracer
        finally:
            sys.settrace(before)

    def test_training_with_it_is_refused(self):
        with pytest.raises(pr.InputError, match="Train with pgd"):
            attack("autoattack", *convolutional(2), L2, climb=lambda logits, rows: logits[:, 0])

    @pytest.mark.parametrize(
        ("size", "fits"),
        [((4, 4), False), ((12, 12), False), ((32, 36), False), ((8, 8), True), ((28, 28), True)],
    )
    def test_sizes_that_the_l2_square_attack_cannot_tile_are_refused_at_once(self, size, fits):
        model = nn.Sequential(nn.Flatten(), nn.Linear(size[0] * size[1], 2))
        model[1].bias.data = torch.tensor([9.0, 0.0])
        images, labels = torch.rand(2, 1, *size), torch.tensor([0, 0])
        if fits:
            assert torch.equal(attack("autoattack", model, images, labels, L2), images)
        else:
            with pytest.raises(pr.InputError, match="cannot tile"):
                attack("autoattack", model, images, labels, L2)
