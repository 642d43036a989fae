"""The fused step, and the logic around a CUDA graph. tests/gpu checks real graphs."""

import random

import attrs
import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.config.settings import TrainSettings
from pacrobust.core import acceleration
from pacrobust.core.augment import Augmenter
from pacrobust.training import capture, trainer
from tests.small import feed_of, network_of, random_split, with_batch_norm

SPEC = pr.Spec(channels=2, height=4, width=4, classes=3)


def method_of(name="pgd-at", **options):
    return pr.registry.create("method", name, **options)


def trainer_of(method, **settings):
    def build():
        return nn.Sequential(nn.Conv2d(2, 3, 3, padding=1), nn.Conv2d(3, 1, 1), with_batch_norm())

    augmenter = Augmenter(("crop", "flip", "cutout", "cutmix"), 3, 0.1)
    plain = feed_of(random_split(20, (2, 4, 4)), 8, resident=True)  # as on a device
    feed = attrs.evolve(plain, augmenter=augmenter)
    network = network_of(build).use_fast_layout(SPEC)
    return trainer.Trainer(network, method, feed, pr.Threat(), TrainSettings(epochs=2, **settings))


def trained(made, epochs=2):
    for _ in range(epochs):
        list(made.train_epoch())
    return made.network.state_dict()


@attrs.frozen(kw_only=True)
class OwnGradients(pr.Wrapper):
    def backward(self, model, batch, context):
        losses = self.base.backward(model, batch, context)
        for weight in model.parameters():
            weight.grad = weight.grad.contiguous()
        return losses


@pytest.mark.parametrize("settings", [{}, {"nesterov": True}, {"optimizer": "adamw", "lr": 1e-5}])
def test_a_fused_step_is_the_plain_one_even_when_switched_on_at_a_resume(settings, monkeypatch):
    method = OwnGradients(base=method_of("standard"))
    expected = trained(trainer_of(method, **settings))
    first = trainer_of(method, **settings)
    trained(first, 1)
    monkeypatch.setenv(acceleration.VARIABLE, "fused")
    second = trainer_of(method, **settings)
    second.load_state_dict(first.state_dict())
    assert (first.optimizer.defaults["fused"], second.optimizer.defaults["fused"]) == (None, True)
    torch.testing.assert_close(trained(second, 1), expected, rtol=1e-4, atol=1e-5)


def test_a_misspelt_accelerator_is_refused(monkeypatch):
    monkeypatch.setenv(acceleration.VARIABLE, "fused,graphs")
    with pytest.raises(pr.InputError, match=r"'graphs'.*graph"):
        trainer_of(method_of())


def test_a_cpu_says_that_it_has_no_graph(monkeypatch, caplog):
    monkeypatch.setenv(acceleration.VARIABLE, "graph")
    assert acceleration.accelerators(torch.device("cpu")) == set()
    assert "CUDA graph" in caplog.text


@pytest.fixture
def captured(monkeypatch):
    """Train with a stand-in for CUDA, which also replays on fixed tensors into fixed tensors."""
    replays = []

    def record(work, generator):
        outputs = work()

        def replay():
            replays.append(1)
            outputs.adversarial.copy_(work().adversarial)
            return outputs

        return replay

    def train(method):
        with monkeypatch.context() as patch:
            patch.setattr(trainer, "accelerators", lambda _: {"graph"})
            patch.setattr(capture, "warm_up", lambda work, _: work())
            patch.setattr(capture, "record", record)
            return trained(trainer_of(method)), len(replays)

    return train


@attrs.frozen(kw_only=True)
class Habit(pr.Wrapper):
    habit: str

    def perturb(self, model, batch, context):
        scale = {
            "updates batch norm": lambda: model(batch.images).detach().mean().tanh().abs(),
            "context.step": lambda: 1 / (1 + context.step),
            "context.state": lambda: context.state.setdefault("scale", 0.5),
            "on the host": random.random,
        }[self.habit]()
        return batch.with_adversarial(batch.images * scale)


@pytest.mark.parametrize("method", [method_of(), Habit(habit="updates batch norm")])
def test_replays_train_as_plain_calls_do(method, captured):
    weights, replays = captured(method)
    torch.testing.assert_close(weights, trained(trainer_of(method)), rtol=0, atol=0)
    assert replays == 6


@pytest.mark.parametrize("habit", ["context.step", "context.state", "on the host"])
def test_a_method_that_needs_python_in_each_step_is_not_recorded(habit, captured, caplog):
    weights, replays = captured(Habit(habit=habit))
    torch.testing.assert_close(weights, trained(trainer_of(Habit(habit=habit))), rtol=0, atol=0)
    assert replays == 0
    assert habit in caplog.text
