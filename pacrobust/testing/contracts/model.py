"""What a model must do."""

import torch
from torch import Tensor, nn

from pacrobust.core.context import Context
from pacrobust.core.data import Normalization
from pacrobust.core.interfaces import Model
from pacrobust.core.network import Network
from pacrobust.core.streams import Streams
from pacrobust.curvature.landscape import Landscape
from pacrobust.testing import effects
from pacrobust.testing.case import Case, Checks
from pacrobust.testing.derivatives import check_second_derivatives
from pacrobust.testing.samples import LINF, CrossEntropy, random_batch
from pacrobust.testing.verdicts import FaultError, may_decline

_IMAGES = 3
_SEEDED = "Use the global generators as they are: the engine seeds them."


def _shapes(case: Case[Model]) -> None:
    network, images = _network(case), _images(case)
    with torch.no_grad():
        logits = network(images)
        if not logits.isfinite().all():
            raise FaultError("Its logits are not finite. Check its initialisation.")
        if logits.min() >= 0 and torch.allclose(logits.sum(1), logits.new_ones(_IMAGES)):
            raise FaultError("It returns probabilities, not logits. Remove its last softmax.")
        alone = network(images[:1])
    if alone.shape != logits[:1].shape:
        raise FaultError(
            f"For one image it returns shape {tuple(alone.shape)}. Give squeeze a dimension."
        )


def _determinism(case: Case[Model]) -> None:
    if not effects.same(_network(case).module.state_dict(), _build(case, 0).state_dict()):
        raise FaultError(f"One seed gave two different sets of weights. {_SEEDED}")


@torch.no_grad()
def _eval_mode(case: Case[Model]) -> None:
    network, images = _network(case), _images(case)
    remedy = "Let only self.training switch on dropout, noise and batch statistics."
    with effects.unchanged(
        "A pass in eval mode",
        effects.inputs(images),
        effects.flags(network),
        effects.buffers(network, remedy),
        effects.generators(remedy),
    ):
        together, alone = network.module(images), network.module(images[:1])
    if (together[0] - alone).abs().max() > 1e-3 * together.abs().max():
        raise FaultError(f"In eval mode an image's logits depend on its batch. {remedy}")


def _input_gradients(case: Case[Model]) -> None:
    batch = random_batch(case, _IMAGES)
    loss = batch.cross_entropy(_network(case)(batch.images.requires_grad_())).sum()
    found = torch.autograd.grad(loss, batch.images, allow_unused=True) if loss.grad_fn else [None]
    if found[0] is None or not found[0].any() or not found[0].isfinite().all():
        raise FaultError(
            "No usable gradient reaches the image, so attacks would fail and the model look "
            "robust. Remove any detach, rounding or no_grad, and start no layer at zero."
        )


def _second_derivatives(case: Case[Model]) -> None:
    context = Context(threat=LINF, generator=case.streams.on_device("attack"))
    landscape = Landscape(_network(case), CrossEntropy(), context, case.streams)
    check_second_derivatives(landscape, landscape.freeze(random_batch(case, _IMAGES)))


@torch.no_grad()
def _resume(case: Case[Model]) -> None:
    """Load weights that have seen a batch into a module from another seed."""
    used, other, images = _network(case).module, _build(case, 1).eval(), _images(case)
    used.train()(images)
    other.load_state_dict(used.eval().state_dict())
    with case.streams.as_global("logits"):
        expected = used(images.clone())
    with case.streams.as_global("logits"):
        found = other(images.clone())
    if not effects.same(expected, found):
        raise FaultError(
            "Its saved weights give other logits when loaded. Make every tensor that is random "
            "or changes a parameter or a registered buffer."
        )


def _images(case: Case[Model]) -> Tensor:
    return random_batch(case, _IMAGES).images


def _build(case: Case[Model], seed: int) -> nn.Module:
    spec = case.spec
    given = f"{spec.channels}×{spec.height}×{spec.width} images in {spec.classes} classes"
    with Streams(seed, case.device).as_global("initialisation"):
        start = torch.initial_seed()
        with may_decline(f"{given}, which --shape (spec= in Python) can change"):
            module = case.fresh().build(spec)
        if torch.initial_seed() != start:
            raise FaultError(f"build seeds torch, so every run would start alike. {_SEEDED}")
    if not isinstance(module, nn.Module):
        raise FaultError(f"build returned {type(module).__name__}. Return a torch.nn.Module.")
    return module.to(case.device)


def _network(case: Case[Model]) -> Network:
    if "network" not in case.shared:
        module = _build(case, 0)
        normalization = case.subject.normalization(case.spec) or Normalization(0.5, 0.3)
        network = Network(module, normalization, case.device).eval()
        _check_logits(case, network)
        case.shared["network"] = network
    shared: Network = case.shared["network"]
    return shared.eval()


@torch.no_grad()
def _check_logits(case: Case[Model], network: Network) -> None:
    logits, expected = network(_images(case)), (_IMAGES, case.spec.classes)
    if not isinstance(logits, Tensor) or logits.shape != expected:
        found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise FaultError(
            f"It returned {found} where logits of shape {expected} are due. Take every size from "
            "the spec, or raise pacrobust.InputError for a spec that it cannot serve."
        )


# The network is built once, and `resume` comes last because it moves the buffers.
CHECKS: Checks[Model] = {
    "shapes": _shapes,
    "determinism": _determinism,
    "eval mode": _eval_mode,
    "input gradients": _input_gradients,
    "second derivatives": _second_derivatives,
    "resume": _resume,
}
