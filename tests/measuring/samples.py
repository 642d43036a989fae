"""Measurements whose right answers are known, and some that misbehave."""

import contextlib
import random

import attrs
import numpy as np
import torch

import pacrobust as pr
from pacrobust.evaluation.monitor import Monitor


def squared_norm(weights):
    return sum(float(weight.detach().double().square().sum()) for weight in weights)


@attrs.frozen(kw_only=True)
class Size(pr.Measurement):
    outputs = (pr.Output("total", "‖w‖²"), pr.Output("parts", axis="tensor"), pr.Output("steps"))

    scale: float = 1.0

    def measure(self, snapshot):
        parts = {name: squared_norm([p]) for name, p in snapshot.model.named_parameters()}
        total = self.scale * sum(parts.values())
        return {"total": total, "parts": parts, "steps": len(snapshot.rates)}


@attrs.frozen(kw_only=True)
class Chance(pr.Measurement):
    outputs = (pr.Output("own"), pr.Output("global"), pr.Output("attacked"))

    def measure(self, snapshot):
        own = torch.rand((), generator=snapshot.generator, device=snapshot.generator.device)
        (batch,) = snapshot.attacked("test", 10)
        return {"own": own, "global": torch.rand(()), "attacked": batch.adversarial.sum()}


@attrs.frozen(kw_only=True)
class Vandal(pr.Measurement):
    """Spoils all that it is handed, and then perhaps fails."""

    outputs = (pr.Output("done"),)

    fault: str = ""

    def measure(self, snapshot):
        network = snapshot.network.train()
        for batch in (*snapshot.batches("train", 10), *snapshot.attacked("test", 10)):
            network(batch.images).sum().backward()
            batch.adversarial.zero_(), batch.images.zero_(), batch.labels.zero_()
        for module in network.modules():
            module.register_forward_hook(lambda _module, _inputs, output: 0 * output)
        torch.set_grad_enabled(False)
        for tensor in (*network.parameters(), *network.buffers()):
            tensor.zero_()
        snapshot.rates[:] = 0
        for split in (snapshot.splits.train, snapshot.splits.data.test):
            for array in (split.images, split.labels):
                with contextlib.suppress(ValueError):
                    array[:] = 0
        torch.manual_seed(1), random.seed(1), np.random.seed(1)  # noqa: NPY002
        if self.fault:
            raise {"error": ZeroDivisionError, "exit": SystemExit}[self.fault]("on purpose")
        return {"done": 1}


def make_best(monkeypatch, best):
    """Let validation choose this epoch."""
    score = Monitor.score

    def scoring(monitor, judge, epoch):
        return attrs.evolve(score(monitor, judge, epoch), merit=float(epoch == best))

    monkeypatch.setattr(Monitor, "score", scoring)


def register():
    for cls in (Size, Chance, Vandal):
        pr.registry.register("measurement", cls.__name__.lower(), cls)
