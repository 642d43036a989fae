"""Check that our attacks are as strong as foolbox's and pyautoattack's, attack for attack.

    python benchmarks/attack_strength.py runs/cifar10-mini/pgd-at-seed0 --data DIR

Prints the robust accuracy of a finished run's last weights under each pair of attacks, and exits
with 1 if one of ours leaves more than half a point more than its peer. Needs both peers installed.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs
import foolbox
import pyautoattack
import torch
from tabulate import tabulate
from torch import Tensor, nn

import pacrobust as pr
from pacrobust.loading.request import Request
from pacrobust.loading.run import open_run

TOLERANCE = 0.5  # percentage points
PGD_STEPS = 20
BATCH_SIZE = 250
USUAL_RADIUS = {"linf": 8 / 255, "l2": 0.5}

Perturb = Callable[[Tensor, Tensor], Tensor]


@attrs.frozen
class Pair:
    """One attack, as we and a peer implement it."""

    name: str
    threat: pr.Threat
    ours: Perturb
    peer: str
    theirs: Perturb


class PlainLayout(nn.Module):
    """Gives the input a contiguous gradient, without which pyautoattack fails."""

    def forward(self, images: Tensor) -> Tensor:
        return images.flatten().view(images.shape)


@attrs.frozen
class Contest:
    """Sets up each side's attacks on one network and one threat."""

    network: nn.Module
    threat: pr.Threat
    classes: int
    device: torch.device
    seed: int

    def pairs(self) -> Iterator[Pair]:
        """Yield the attacks, with the same steps and step sizes on both sides."""
        if self.threat.norm == "linf":
            fgsm, pgd = foolbox.attacks.LinfFastGradientAttack, foolbox.attacks.LinfPGD
        else:
            fgsm, pgd = foolbox.attacks.L2FastGradientAttack, foolbox.attacks.L2PGD
        yield Pair("fgsm", self.threat, self._ours("fgsm"), "foolbox", self._foolbox(fgsm()))
        theirs = self._foolbox(pgd(rel_stepsize=0.25, steps=PGD_STEPS))
        yield Pair("pgd", self.threat, self._ours("pgd", steps=PGD_STEPS), "foolbox", theirs)
        for loss, part in (("ce", "apgd-ce"), ("targeted-dlr", "apgd-t")):
            ours = self._ours("apgd", losses=[loss])
            yield Pair(f"apgd-{loss}", self.threat, ours, "pyautoattack", self._autoattack(part))

    def _ours(self, name: str, **options: Any) -> Perturb:
        attack = pr.registry.create("attack", name, **options)
        generator = torch.Generator(self.device).manual_seed(self.seed)
        return lambda images, labels: attack.perturb(
            self.network, images, labels, self.threat, generator=generator, stop_early=True
        )

    def _foolbox(self, attack: Any) -> Perturb:
        model = foolbox.PyTorchModel(self.network, bounds=(0, 1), device=self.device)
        return lambda images, labels: attack(model, images, labels, epsilons=self.threat.radius)[1]

    def _autoattack(self, part: str) -> Perturb:
        ensemble = pyautoattack.AutoAttack(
            nn.Sequential(PlainLayout(), self.network),
            norm={"linf": "Linf", "l2": "L2"}[self.threat.norm],
            eps=self.threat.radius,
            seed=self.seed,
            device=self.device,
        )
        ensemble.apgd_targeted.n_target_classes = min(9, self.classes - 1)
        attack = ensemble.apgd if part == "apgd-ce" else ensemble.apgd_targeted
        return attack.perturb  # type: ignore[no-any-return]


def count_robust(
    network: nn.Module, perturb: Perturb, threat: pr.Threat, images: Tensor, labels: Tensor
) -> tuple[int, float]:
    """Return how many images stay correct, by one judge for both sides, and the seconds taken."""
    robust, started = 0, time.perf_counter()
    for batch, truth in zip(images.split(BATCH_SIZE), labels.split(BATCH_SIZE), strict=True):
        points = perturb(batch, truth).detach()
        if not (points - threat.project(points, batch)).abs().max() <= 1e-5:
            raise RuntimeError("An attack left the ball or the pixel range.")
        robust += int((network(points).argmax(1) == truth).sum())
    return robust, time.perf_counter() - started


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a finished run's folder")
    parser.add_argument("--data", type=Path, help="the folder that holds its dataset")
    parser.add_argument("--images", type=int, default=1000, help="test images (default: 1000)")
    parser.add_argument("--only", default="", help='attacks whose name starts so, such as "apgd"')
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.images < 1:
        parser.error("--images must be at least 1")
    return arguments


def sample(split: pr.Split, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return a fixed random sample of images in [0, 1], since a split may be sorted by class."""
    order = torch.randperm(len(split), generator=torch.Generator().manual_seed(0))
    chosen = split.take(order[:count].sort().values.numpy())
    images = torch.from_numpy(chosen.read_images()).to(device)
    labels = torch.from_numpy(chosen.read_labels()).to(device)
    return (images / 255 if images.dtype == torch.uint8 else images), labels


def main() -> int:
    """Print the table, and return the exit status."""
    arguments = parse_arguments()
    run = open_run(Request(arguments.folder, data=arguments.data, weights="last"))
    network = run.snapshot.network.requires_grad_(False)
    device = next(network.parameters()).device
    images, labels = sample(run.snapshot.splits.test, arguments.images, device)
    logits = torch.cat([network(batch) for batch in images.split(BATCH_SIZE)])
    correct, total = logits.argmax(1) == labels, len(labels)
    radii = {**USUAL_RADIUS, run.config.threat.norm: run.config.threat.radius}
    threats = [pr.Threat(norm=norm, radius=radii[norm]) for norm in ("linf", "l2")]
    contests = [Contest(network, t, logits.shape[1], device, arguments.seed) for t in threats]
    pairs = [p for c in contests for p in c.pairs() if p.name.startswith(arguments.only)]
    if not pairs or not correct.any():
        raise pr.InputError("Nothing to compare: no attack matches --only, or no image is correct.")

    torch.manual_seed(arguments.seed)  # foolbox draws from the global generator
    rows, weaker = [], []
    for pair in pairs:
        threat = f"{pair.threat.norm} {pair.threat.radius:.4g}"
        print(f"{pair.name}, {threat}", file=sys.stderr)
        (ours, our_time), (theirs, their_time) = (
            count_robust(network, perturb, pair.threat, images[correct], labels[correct])
            for perturb in (pair.ours, pair.theirs)
        )
        shares = [100 * count / total for count in (ours, theirs, ours - theirs)]
        rows.append([pair.name, threat, pair.peer, *shares, our_time, their_time])
        if shares[-1] > TOLERANCE:
            weaker.append(f"{pair.name} ({threat})")

    print(f"Robust accuracy on {total} test images; clean, {correct.float().mean():.1%}.\n")
    headers = ["Attack", "Threat", "Peer", "Ours %", "Peer %", "Difference", "Ours s", "Peer s"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".1f"))
    if weaker:
        print(f"\nMore than {TOLERANCE} points above the peer: {', '.join(weaker)}.")
    return 1 if weaker else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pr.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
