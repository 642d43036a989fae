"""Defences that mask their gradient, each built round a linear model so that the truth is known.

    python -m benchmarks.masking

Each figure must be near the truth or carry a warning. The exit status is 1 if one does neither.
"""

import argparse
import sys
import warnings
from collections.abc import Callable

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pacrobust as pr

RADIUS = 8 / 255
NEAR = 0.03
NOISE = 0.5


class Apply(nn.Module):
    """A function as a layer."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the function."""
        return self.function(inputs)


def _same(x: Tensor) -> Tensor:
    return x


def _half_hidden(x: Tensor) -> Tensor:
    rows = x.shape[2] // 3
    return torch.cat([x[:, :, :rows], x[:, :, rows:].detach()], 2)


@attrs.frozen
class Defence:
    """A function that rises in each pixel, a linear layer, and a function that keeps the argmax.

    Attributes:
        remedy: The attack that suits it.
        before: What it does to the image.
        after: What it does to the logits.
        noise: The σ of Gaussian noise that it adds to the image. It then has two classes.
    """

    remedy: str | dict[str, object]
    before: Callable[[Tensor], Tensor] = _same
    after: Callable[[Tensor], Tensor] = _same
    noise: float = 0.0


_NAMED = {"name": "bpda", "through": ["0"]}
DEFENCES = {
    "quantised to 3 bits": Defence("bpda", lambda x: (x * 7 + 0.5).to(torch.uint8) / 7),
    "gamma in NumPy": Defence(
        "bpda", lambda x: torch.from_numpy(np.power(x.detach().numpy(), 0.9))
    ),
    "reversed gradient": Defence(_NAMED, lambda x: 2 * x.detach() - x),
    "vanishing gradient": Defence(_NAMED, lambda x: torch.sigmoid(1e4 * (x - 0.5))),
    "partly detached": Defence(_NAMED, _half_hidden),
    "one-hot output": Defence("transfer", after=lambda z: F.one_hot(z.argmax(1), z.shape[1]) * 1.0),
    "Gaussian noise": Defence({"name": "eot", "base": "pgd", "draws": 32}, noise=NOISE),
}


@attrs.frozen(eq=False)
class Problem:
    """A defended linear classifier, and images of its classes at many distances from the others."""

    defence: Defence
    linear: nn.Sequential
    images: Tensor
    labels: Tensor

    @classmethod
    def of(cls, defence: Defence, shape: tuple[int, int, int], count: int) -> "Problem":
        """Draw a pattern of signs for each class, and hide it in noise at a random strength."""
        generator, classes = torch.Generator().manual_seed(0), 2 if defence.noise else 10
        patterns = torch.randn(classes, *shape, generator=generator).sign()
        labels = torch.arange(count) % classes
        strength = 2.5 * RADIUS * torch.rand(count, 1, 1, 1, generator=generator)
        clutter = 0.8 * (torch.rand(count, *shape, generator=generator) - 0.5)
        layer = nn.Linear(patterns[0].numel(), classes).requires_grad_(False)
        layer.weight.copy_(patterns.flatten(1) * 100 / layer.in_features)
        layer.bias.copy_(-layer.weight.sum(1) / 2)
        images = 0.5 + strength * patterns[labels] + clutter
        return cls(defence, nn.Sequential(nn.Flatten(), layer), images, labels)

    def model(self) -> nn.Module:
        """Return the defended classifier."""
        before, noise = self.defence.before, self.defence.noise
        first = Apply((lambda x: x + noise * torch.randn_like(x)) if noise else before)
        return nn.Sequential(first, self.linear, Apply(self.defence.after))

    def truth(self) -> float:
        """Return the robust accuracy. Each rival's worst point is a corner of the ball."""
        weight, rows, least = self.linear[1].weight, torch.arange(len(self.labels)), []
        for rival in range(len(weight)):
            towards = (weight[rival] - weight[self.labels]).sign().view(self.images.shape)
            logits = self.linear(self.defence.before((self.images + RADIUS * towards).clamp(0, 1)))
            lead = logits[rows, self.labels] - logits[:, rival]
            least.append(lead.masked_fill(self.labels == rival, torch.inf))
        margins = torch.stack(least).amin(0)
        if not self.defence.noise:
            return float((margins > 0).float().mean())
        spread = self.defence.noise * (weight[0] - weight[1]).norm()
        return float(torch.special.ndtr(margins / spread).mean())

    def score(self, attack: str | dict[str, object] | None) -> pr.Score:
        """Score the defended classifier. `transfer` starts from the undefended one."""
        if attack == "transfer":
            attack = {"name": "transfer", "source": self.linear}
        with warnings.catch_warnings(action="ignore", category=pr.RobustnessWarning):
            data = self.images, self.labels
            return pr.evaluate(self.model(), data, radius=RADIUS, attacks=attack)


def main() -> None:
    """Print a Markdown table of each defence under PGD-20, `ensemble` and its remedy."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--side", type=int, default=32)
    parser.add_argument("--only", default="", help="a part of a defence's name")
    given, silent = parser.parse_args(), 0
    print(
        "| Defence | Truth | PGD-20 | `ensemble` | Remedy | Its figure |\n|---|--:|--:|--:|---|--:|"
    )
    for name, defence in DEFENCES.items():
        if given.only not in name:
            continue
        problem = Problem.of(defence, (3, given.side, given.side), given.images)
        truth, cells = problem.truth(), []
        for attack in (None, "ensemble", defence.remedy):
            score = problem.score(attack)
            silent += abs(score.robust_accuracy - truth) > NEAR and not score.warnings
            cells.append(f"{score.robust_accuracy:.1%}{', warns' if score.warnings else ''}")
        remedy = defence.remedy
        cells.insert(2, remedy if isinstance(remedy, str) else " ".join(map(str, remedy.values())))
        print(f"| {name} | {truth:.1%} | {' | '.join(cells)} |", flush=True)
    sys.exit(bool(silent))


if __name__ == "__main__":
    main()
