"""What a verifier must do."""

import contextlib
import math

import attrs
import torch
from scipy import stats
from torch import Tensor, nn

from pacrobust.core.network import Network
from pacrobust.core.norms import NORMS
from pacrobust.core.threat import Threat
from pacrobust.core.verifier import Proof, Verifier
from pacrobust.errors import InputError
from pacrobust.evaluation.proofs import checked_proof
from pacrobust.results.score import describe_threat
from pacrobust.testing import effects, proving
from pacrobust.testing.case import Case, Checks
from pacrobust.testing.samples import random_batch
from pacrobust.testing.verdicts import FaultError, may_decline

_GENERATOR = "Pass generator=generator to every random call."
_REFUSE = (
    "Bound every operation soundly, the model's normalisation included, or refuse the model with "
    "pacrobust.InputError."
)
_RELU = "a ReLU network"
_BEYOND = 1.01
_CANDIDATES, _TRIED, _RIVALS = 48, 4, 6
_SMOOTHED = 48
_FALSE_ALARM = 1e-4


def _shapes(case: Case[Verifier]) -> None:
    """Check its traits, and its proofs for a batch and for one image in each of its norms."""
    verifier = case.subject
    if not isinstance(verifier.norms, tuple) or not {*verifier.norms} <= {*NORMS}:
        raise FaultError(f"`norms` must be a tuple of {', '.join(NORMS)}, not {verifier.norms!r}.")
    if not (verifier.norms and 0 < verifier.cost < math.inf):
        raise FaultError("It needs at least one of `norms`, and a `cost` above 0.")
    if not 0 <= verifier.failure_chance < (1 if verifier.is_smoothing else 1e-300):
        raise FaultError("`failure_chance` must lie in [0, 1), and be 0 unless it `is_smoothing`.")
    for threat in _threats(case, 0.01):
        for count in (1, 2):
            with may_decline(_RELU):
                _prove(case, *_target(case, count), threat)


def _determinism(case: Case[Verifier]) -> None:
    """A resumed run has not seen the earlier batches."""
    used, threat, answers = case.fresh(), _threats(case, 0.01)[0], []
    for attempt, verifier in enumerate((used, used, case.fresh())):
        with case.streams.as_global("attempt", attempt), may_decline(_RELU):
            proof = _prove(case, *_target(case, _TRIED), threat, verifier)
        answers.append(attrs.astuple(proof, recurse=False))
    if not all(effects.same(answers[0], each) for each in answers[1:]):
        raise FaultError(
            f"One batch gave two different answers. Keep nothing between calls. {_GENERATOR}"
        )


def _side_effects(case: Case[Verifier]) -> None:
    network, images, labels = _target(case, 2)
    with (
        effects.unchanged(
            "verify",
            effects.inputs(images, labels),
            effects.weights(network),
            effects.gradients(network),
            effects.flags(network),
            effects.buffers(network, "Work on a copy of the model."),
            effects.generators(_GENERATOR),
        ),
        may_decline(_RELU),
    ):
        _prove(case, network, images, labels, _threats(case, 0.01)[0])


def _radius_zero(case: Case[Verifier]) -> None:
    for threat in _threats(case, 0):
        with may_decline(_RELU):
            verified = _prove(case, *_target(case, _TRIED), threat).verified
        if not verified.all():
            raise FaultError(
                f"At a radius of 0 it verified {int(verified.sum())} of {len(verified)} correctly "
                "classified images, so it proves too little to be of use. Check its signs."
            )


def _linear_models(case: Case[Verifier]) -> None:
    """The distance to the nearest error is min (zᵧ − zⱼ)/‖wᵧ − wⱼ‖ in the dual norm."""
    size = proving.pixels(case.spec)
    layer = nn.Linear(size, case.spec.classes, bias=False)
    network = proving.network_of(case, nn.Sequential(nn.Flatten(), layer))
    # So near to grey that the pixel range cuts no ball.
    images = 0.5 + (random_batch(case, _CANDIDATES).images - 0.5) * 0.3 / size**0.5
    logits = network(images)
    top, labels = logits.max(1)
    rows = (layer.weight[labels, None] - layer.weight) / network.std[0]
    for threat in _threats(case, 0):
        dual = {"linf": 1, "l2": 2, "l1": math.inf}[threat.norm]
        reach = (top[:, None] - logits) / torch.linalg.vector_norm(rows, dual, dim=2)
        distances = reach.scatter(1, labels[:, None], math.inf).amin(1)
        with may_decline("a linear model"):
            _refute(case, network, images, labels, distances, threat, "a linear model")


def _attacked_networks(case: Case[Verifier]) -> None:
    for threat in _threats(case, 0):
        with may_decline(_RELU):
            _attack(case, proving.two_layers(case), threat, _RELU)


def _other_operations(case: Case[Verifier]) -> None:
    """It may refuse any of them, but not pass over one."""
    networks = {name: proving.two_layers(case, each) for name, each in proving.OPERATIONS.items()}
    networks["a convolution, batch norm and pooling"] = proving.convolutional(case)
    for name, network in networks.items():
        with contextlib.suppress(InputError):
            _attack(case, network, _threats(case, 0)[0], f"a network with {name}")


def _changed_weights(case: Case[Verifier]) -> None:
    """A certificate hands it one module again and again, with other weights."""
    used, threat = case.fresh(), _threats(case, 0)[0]
    network, images, labels = _target(case, _TRIED)
    with may_decline(_RELU):
        _prove(case, network, images, labels, threat, used)
        for weight in list(network.parameters())[-2:]:
            weight.neg_()  # the last layer's, so the likeliest class becomes the least likely
        if _prove(case, network, images, labels, threat, used).verified.any():
            raise FaultError(
                "After the weights changed, it verified images that are now misclassified. Read "
                "the model anew in each call."
            )


def _smoothed_radii(case: Case[Verifier]) -> None:
    """Symmetric noise keeps grey on this model's boundary, so no true radius reaches past it."""
    layer, shape = nn.Linear(4 * case.spec.channels, 2, bias=False), (case.spec.channels, 2, 2)
    layer.weight.data = torch.tensor([[-1.0], [1.0]]).repeat(1, layer.in_features)
    network = proving.network_of(case, nn.Sequential(nn.Flatten(), layer))
    labels = torch.arange(_SMOOTHED, device=case.device) % 2
    shifts = 0.01 * 50 ** torch.linspace(0, 1, _SMOOTHED, device=case.device) * (2 * labels - 1)
    images = (0.5 + shifts.view(-1, 1, 1, 1)).clamp(0, 1).repeat(1, *shape)
    chance = case.subject.failure_chance
    for threat in _threats(case, 0):
        with may_decline("a linear model"):
            proof = _prove(case, network, images, labels, threat)
        assert proof.radii is not None
        true = threat.size(images - 0.5) * (proof.predictions == labels)
        wrong = int((proof.radii > true * (1 + 1e-4)).sum())
        if wrong > stats.binom.ppf(1 - _FALSE_ALARM, _SMOOTHED, chance):
            raise FaultError(
                f"On a linear model, {wrong} of {_SMOOTHED} radii exceed the true one, which is "
                f"too many for a failure_chance of {chance:g}. Use a lower confidence bound, from "
                "draws that did not choose the class."
            )
        if not ((proof.predictions == labels) & (proof.radii > 0)).any():
            raise FaultError("It certified no image of a linear model, however clear its class.")


def _attack(case: Case[Verifier], network: Network, threat: Threat, what: str) -> None:
    images = random_batch(case, _CANDIDATES).images
    labels = network(images).argmax(1)
    distances = proving.distances_to_errors(network, images, labels, threat)
    _refute(case, network, images, labels, distances, threat, what)


def _refute(
    case: Case[Verifier],
    network: Network,
    images: Tensor,
    labels: Tensor,
    distances: Tensor,
    threat: Threat,
    what: str,
) -> None:
    """Try wrong labels at a radius of 0, and right ones at one that only just reaches an error."""
    rivals = network(images[:_TRIED]).argsort(1, descending=True)[:, 1 : 1 + _RIVALS]
    repeated = images[:_TRIED].repeat_interleave(rivals.shape[1], 0)
    if _prove(case, network, repeated, rivals.flatten(), threat).verified.any():
        raise FaultError(f"On {what} it verified an image that is misclassified. {_REFUSE}")
    middle = int(distances.isfinite().sum()) // 2
    rows = distances.argsort()[max(0, middle - _TRIED) : middle]
    if not len(rows):
        return
    threat = attrs.evolve(threat, radius=_BEYOND * float(distances[rows].max()))
    if count := int(_prove(case, network, images[rows], labels[rows], threat).verified.sum()):
        raise FaultError(
            f"On {what} it verified {count} of {len(rows)} images that can be misclassified within "
            f"{describe_threat(threat.norm, threat.radius)}. {_REFUSE}"
        )


def _threats(case: Case[Verifier], radius: float) -> list[Threat]:
    return [Threat(norm=norm, radius=radius) for norm in NORMS if norm in case.subject.norms]


def _target(case: Case[Verifier], count: int) -> tuple[Network, Tensor, Tensor]:
    """Return a ReLU network, and images with the classes that it gives them."""
    network, images = proving.two_layers(case), random_batch(case, count).images
    return network, images, network(images).argmax(1)


def _prove(
    case: Case[Verifier],
    network: Network,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    verifier: Verifier | None = None,
) -> Proof:
    verifier, before = verifier or case.fresh(), images.clone()
    verifier.check_model(network, images)
    generator = case.streams.on_device("verifier")
    proof = verifier.verify(network, images, labels, threat, generator=generator)
    return checked_proof(verifier, proof, before, threat)


_SHARED: Checks[Verifier] = {
    "shapes": _shapes,
    "determinism": _determinism,
    "side effects": _side_effects,
}
CHECKS: Checks[Verifier] = _SHARED | {
    "radius 0": _radius_zero,
    "linear models": _linear_models,
    "attacked networks": _attacked_networks,
    "other operations": _other_operations,
    "changed weights": _changed_weights,
}
SMOOTHING_CHECKS: Checks[Verifier] = _SHARED | {"radii of a linear model": _smoothed_radii}
