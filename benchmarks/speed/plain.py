"""The rival that everybody has: PyTorch as research scripts write it."""

import copy
from collections.abc import Callable

import attrs
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision import transforms

from pacrobust.core.network import Network

Perturb = Callable[[Tensor, Tensor], Tensor]


class Normalise(nn.Module):
    """The first layer of a script's model."""

    def __init__(self, mean: Tensor, std: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.clone())
        self.register_buffer("std", std.clone())

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


def model_of(network: Network, *, channels_last: bool = False) -> nn.Module:
    """Return a copy of our network as an ordinary float32 module on images in [0, 1]."""
    model = nn.Sequential(Normalise(network.mean, network.std), copy.deepcopy(network.module))
    layout = torch.channels_last if channels_last else torch.contiguous_format
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            # `contiguous` would leave the strides of a 1×1 kernel as they are.
            layer.weight.data = layer.weight.data.clone(memory_format=layout)
    return model.train(network.training)


@attrs.frozen(eq=False)
class Loop:
    """A training step on stored images: augment each one, attack, and descend."""

    model: nn.Module
    perturb: Perturb
    images: Tensor
    labels: Tensor
    augment: bool
    optimizer: torch.optim.SGD = attrs.field(init=False)

    @optimizer.default
    def _sgd(self) -> torch.optim.SGD:
        return torch.optim.SGD(self.model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)

    def step(self, rows: Tensor | slice = slice(None)) -> Tensor:
        """Take one step on these images, and return its loss."""
        images = self.images[rows]
        if self.augment:
            crop = transforms.RandomCrop(32, padding=4, padding_mode="reflect")
            flip = transforms.RandomHorizontalFlip()
            images = torch.stack([flip(crop(image)) for image in images])
        device = next(self.model.parameters()).device
        images, labels = images.to(device) / 255, self.labels[rows].to(device)
        adversarial = self.perturb(images, labels)
        loss = F.cross_entropy(self.model.train()(adversarial), labels)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def signs(model: nn.Module, points: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the sign of the loss's gradient, by `backward()`, and which points are wrong."""
    points = points.detach().requires_grad_()
    logits = model(points)
    F.cross_entropy(logits, labels).backward()
    return points.grad.sign(), logits.argmax(1) != labels


@attrs.frozen
class Pgd:
    """L∞ PGD from a uniform start."""

    model: nn.Module
    radius: float
    steps: int
    step_size: float
    generator: torch.Generator | None = None

    def __call__(self, images: Tensor, labels: Tensor) -> Tensor:
        shift = self.radius * torch.empty_like(images).uniform_(-1, 1, generator=self.generator)
        points = (images + shift).clamp(0, 1)
        for _ in range(self.steps):
            points = points + self.step_size * signs(self.model, points, labels)[0]
            points = (images + (points - images).clamp(-self.radius, self.radius)).clamp(0, 1)
        return points


@attrs.define(eq=False)
class Widest:
    """AT-PR's generator at the paper's settings. It descends from every candidate for 20 steps.

    It draws its random numbers in our order, so that the two can be compared choice by choice.
    """

    model: nn.Module
    generator: torch.Generator
    candidates: Tensor = attrs.field(init=False)
    choices: Tensor = attrs.field(init=False)

    def __call__(self, images: Tensor, labels: Tensor) -> Tensor:
        self.model.eval()
        sizes = images.new_empty(10).uniform_(0.004, 0.01, generator=self.generator).tolist()
        counts = images.new_empty(10).random_(7, 13, generator=self.generator).tolist()
        candidates, merits = [], []
        for count, size in zip(counts, sizes, strict=True):
            points = Pgd(self.model, 8 / 255, int(count), size, self.generator)(images, labels)
            with torch.no_grad():
                logits = self.model(points)
            loss = F.cross_entropy(logits, labels, reduction="none").double()
            width = self._width(points, labels, size).double()
            merits.append(torch.where(logits.argmax(1) != labels, 1e3 + width, loss))
            candidates.append(points)
        self.candidates, self.choices = torch.stack(candidates), torch.stack(merits).argmax(0)
        return self.candidates[self.choices, torch.arange(len(images))]

    def _width(self, start: Tensor, labels: Tensor, size: float) -> Tensor:
        points, going = start, torch.ones_like(labels, dtype=torch.bool)
        for _ in range(20):
            direction, wrong = signs(self.model, points, labels)
            going &= wrong
            points = (points - size * going.view(-1, 1, 1, 1) * direction).clamp(0, 1)
        return (points - start).flatten(1).norm(dim=1)
