"""AutoAttack (Croce and Hein, 2020), through the pyautoattack package."""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Iterator
from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr
from pacrobust_builtin.attacks.norms import require_norm

_NORMS = {"linf": "Linf", "l2": "L2", "l1": "L1"}
_DLR_CLASSES = 4
_FAR_BELOW = 1000.0


@attrs.frozen(kw_only=True)
class AutoAttack(pr.Attack):
    """The standard ensemble: APGD-CE, targeted APGD-DLR, targeted FAB and Square.

    It measures accuracy alone: an example that resists comes back unperturbed.
    """

    gives_loss: ClassVar[bool] = False
    supports_l1: ClassVar[bool] = True

    def __attrs_post_init__(self) -> None:
        if importlib.util.find_spec("pyautoattack") is None:
            raise pr.InputError(
                "autoattack needs the pyautoattack package. Run `pip install pyautoattack`, "
                "or use apgd, which is built in."
            )

    def perturb(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
        objective: pr.Objective | None = None,
        stop_early: bool = False,
    ) -> Tensor:
        import pyautoattack

        if objective is not None:
            raise pr.InputError("autoattack takes no objective. Train with pgd or apgd instead.")
        require_norm("autoattack", threat, *_NORMS)
        if threat.radius == 0:
            return images.clone()
        if threat.norm != "linf":
            _check_square_tiles(_NORMS[threat.norm], *images.shape[-2:])
        with torch.no_grad():
            classes = model(images).shape[1]
        ensemble = pyautoattack.AutoAttack(
            functools.partial(_logits, model),
            norm=_NORMS[threat.norm],
            eps=threat.radius,
            seed=int(torch.randint(2**31, (), generator=generator, device=images.device)),
            device=images.device,
        )
        for targeted in (ensemble.apgd_targeted, ensemble.fab):
            targeted.n_target_classes = min(targeted.n_target_classes, classes - 1)
        with _contained(model, images.device):
            points: Tensor = ensemble.run_standard_evaluation(
                images.detach().contiguous(), labels, batch_size=len(images)
            )[0]
        return points


def _logits(model: nn.Module, images: Tensor) -> Tensor:
    # Flattening makes the gradient contiguous, which the package's calls to .view need.
    logits: Tensor = model(images.flatten().view(images.shape))
    missing = _DLR_CLASSES - logits.shape[1]
    if missing <= 0:
        return logits
    # Classes that can never win make DLR's denominator all but constant, which leaves the margin.
    floor = logits.detach().amin(1, keepdim=True) - _FAR_BELOW
    return torch.cat([logits, floor.expand(-1, missing)], dim=1)


@contextlib.contextmanager
def _contained(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Keep the package from reseeding torch, filling gradients and unhooking a debugger."""
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    tracer = sys.gettrace()
    kind = "cuda" if device.type == "cpu" else device.type
    devices = range(torch.get_device_module(kind).device_count())
    try:
        for parameter in trainable:
            parameter.requires_grad_(False)
        with torch.random.fork_rng(devices, device_type=kind):
            yield
    finally:
        sys.settrace(tracer)
        for parameter in trainable:
            parameter.requires_grad_(True)


def _check_square_tiles(norm: str, height: int, width: int) -> None:
    """Refuse now the sizes on which the tiled Square attack, the last to run, would fail."""
    tile = height // 5
    margin = (height - 5 * tile) // 2
    if tile == 0 or (tile > 1 and any(margin > side % tile for side in (height, width))):
        raise pr.InputError(
            f"autoattack's {norm} Square attack cannot tile {height}×{width} images. "
            "Use apgd, or a square size of 25 pixels or more."
        )
