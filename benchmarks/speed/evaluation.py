"""Robust accuracy, by `pacrobust.evaluate` and by the peers, on one ordinary module."""

from collections.abc import Callable, Mapping
from typing import Self

import attrs
import numpy as np
import torch
from torch import Tensor, nn

import pacrobust as pr
from benchmarks.speed import plain
from benchmarks.speed.harness import (
    OURS,
    Bench,
    Contender,
    Contest,
    Measurements,
    Target,
    Verdict,
    case,
    faster,
)
from pacrobust.core.network import Network
from pacrobust.core.precision import true_float32

STEPS = 20
PGD = {"name": "pgd", "steps": STEPS}
PEER_BATCHES = (64, 128, 256, 512)
POINTS = 0.5

Peer = Callable[[nn.Module, float], plain.Perturb]


@attrs.frozen(eq=False)
class Task:
    """The trained network, its images, and a radius.

    They are training images, since the network gets fewer than half of the test images right.
    """

    network: Network
    images: Tensor
    labels: Tensor
    radius: float

    @classmethod
    def half_robust(cls, bench: Bench, count: int) -> Self:
        """Bisect for the radius at which PGD-20 leaves half of the first 256 images correct."""
        run = bench.trained()
        split = run.snapshot.splits.train.take(
            np.arange(count) * len(run.snapshot.splits.train) // count
        )
        order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
        images = torch.tensor(split.read_images(), device=bench.device)[order] / 255
        labels = torch.tensor(split.read_labels(), device=bench.device)[order]
        task = cls(run.snapshot.network.requires_grad_(False), images, labels, 8 / 255)
        for change in (4, 2, 1, 0.5, 0.25):
            above = task.first(256).ours(PGD) > 0.5
            task = attrs.evolve(task, radius=task.radius + (change if above else -change) / 255)
        return task

    def __str__(self) -> str:
        return f"the trained network, {len(self.labels)} images, L∞ {self.radius * 255:.2f}/255"

    def first(self, count: int) -> Self:
        """Return the task on its first images."""
        return attrs.evolve(self, images=self.images[:count], labels=self.labels[:count])

    def ours(self, attack: Mapping[str, object]) -> float:
        """Return our robust accuracy. Copying the model and every check are part of the call."""
        model, data = plain.model_of(self.network), (self.images, self.labels)
        return pr.evaluate(model, data, radius=self.radius, attacks=[attack]).robust_accuracy

    def theirs(self, make: Peer, batch: int, **layout: bool) -> float:
        """Return a peer's robust accuracy, in true float32 as ours is."""
        model = plain.model_of(self.network, **layout)
        perturb, robust = make(model, self.radius), 0
        batches = zip(self.images.split(batch), self.labels.split(batch), strict=True)
        torch.manual_seed(0)
        with true_float32(self.images.device):
            for images, labels in batches:
                points = perturb(images, labels).detach()
                robust += int((model(points).argmax(1) == labels).sum())
        return robust / len(self.labels)


@case("evaluate-pgd")
def pgd(bench: Bench) -> Contest:
    """PGD-20 with steps of a quarter of the radius."""
    task = Task.half_robust(bench, 4096)

    def peer(name: str, make: Peer, **layout: bool) -> tuple[Contender, str]:
        batch = _best_batch(bench, lambda size: task.first(512).theirs(make, size, **layout))
        return Contender(name, lambda: task.theirs(make, batch, **layout)), f"{name} {batch}"

    peers, batches = zip(
        peer("torchattacks", _torchattacks),
        peer("foolbox", _foolbox),
        peer("torchattacks, channels-last", _torchattacks, channels_last=True),
        peer("foolbox, channels-last", _foolbox, channels_last=True),
        strict=True,
    )
    return Contest(
        title=f"Robust accuracy under PGD-20: {task}. Best batches: {'; '.join(batches)}.",
        contenders=[Contender(OURS, lambda: task.ours(PGD)), *peers],
        accuracy=_percent,
        targets=[faster(2, "torchattacks", "foolbox"), _as_strong("torchattacks", "foolbox")],
    )


@case("evaluate-apgd")
def apgd(bench: Bench) -> Contest:
    """100 steps on cross-entropy, then 100 on targeted DLR for each of 9 classes."""
    task = Task.half_robust(bench, 256 if bench.device.type == "cpu" else 1024)
    batch = _best_batch(bench, lambda size: _pyautoattack(task, size, steps=3))
    return Contest(
        title=f"Robust accuracy under `apgd`: {task}. Best batch: {batch}.",
        contenders=[
            Contender(OURS, lambda: task.ours({"name": "apgd"})),
            Contender("pyautoattack", lambda: _pyautoattack(task, batch)),
        ],
        accuracy=_percent,
        targets=[faster(1.3, "pyautoattack"), _as_strong("pyautoattack")],
    )


def _best_batch(bench: Bench, work: Callable[[int], object]) -> int:
    """Return the batch size at which a peer is fastest. It warms the peer up too."""
    seconds: dict[int, list[float]] = {size: [] for size in PEER_BATCHES}
    for size in PEER_BATCHES * 2:
        started = bench.now()
        work(size)
        seconds[size].append(bench.now() - started)
    return min(seconds, key=lambda size: min(seconds[size]))


def _percent(accuracy: float) -> str:
    return f"{accuracy:.2%} robust"


def _as_strong(*peers: str) -> Target:
    def judge(found: Measurements) -> Verdict:
        gap = max((100 * (found[OURS].result - found[peer].result) for peer in peers), key=abs)
        what = "robust accuracy, ours minus the farthest peer's"
        return Verdict(what, f"within {POINTS} points", f"{gap:+.2f}", abs(gap) <= POINTS)

    return judge


def _torchattacks(model: nn.Module, radius: float) -> plain.Perturb:
    import torchattacks

    return torchattacks.PGD(model, eps=radius, alpha=radius / 4, steps=STEPS)


def _foolbox(model: nn.Module, radius: float) -> plain.Perturb:
    import foolbox

    wrapped = foolbox.PyTorchModel(model, (0, 1), device=next(model.parameters()).device)
    attack = foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=STEPS)
    return lambda images, labels: attack.run(wrapped, images, labels, epsilon=radius)


def _pyautoattack(task: Task, batch: int, steps: int = 100) -> float:
    import pyautoattack

    model, device = plain.model_of(task.network), task.images.device
    ensemble = pyautoattack.AutoAttack(model, norm="Linf", eps=task.radius, seed=0, device=device)
    ensemble.attacks_to_run = ["apgd-ce", "apgd-t"]
    for attack in (ensemble.apgd, ensemble.apgd_targeted):
        attack.n_iter = steps
    with true_float32(device):
        found = ensemble.run_standard_evaluation(task.images, task.labels, batch_size=batch)
    return float((found[1] == task.labels).float().mean())
