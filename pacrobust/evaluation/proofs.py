"""Calling a verifier, checks of what it hands back, and the error for one that is contradicted."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pacrobust.config.describe import name_of, to_table
from pacrobust.core.threat import Threat
from pacrobust.core.verifier import Proof, Verifier
from pacrobust.errors import PacrobustError
from pacrobust.results.outcomes import Flags

_PIXEL_ROUNDING = 1e-6
_NAMED_IMAGES = 5


class UnsoundError(PacrobustError):
    """A verifier proved an image robust that is not.

    Attributes:
        verifiers: The name and options of each verifier that did.
    """

    verifiers: list[dict[str, Any]]


def take_proof(
    verifier: Verifier,
    network: nn.Module,
    images: Tensor,
    labels: Tensor,
    threat: Threat,
    generator: torch.Generator,
) -> Proof:
    """Run a verifier on copies of the images and labels, and return its checked proof."""
    proof = verifier.verify(network, images.clone(), labels.clone(), threat, generator=generator)
    network.eval()
    return checked_proof(verifier, proof, images, threat)


def checked_proof(verifier: Verifier, proof: object, images: Tensor, threat: Threat) -> Proof:
    """Return a proof on the images' device, if its shapes, types and counterexamples are right.

    Whether the model errs at a counterexample is for the caller to find out.
    """
    if not isinstance(proof, Proof):
        fault = f"returned {type(proof).__name__} from verify. Return pr.Proof(flags)."
    elif not (fault := _fault(verifier, proof, images, threat)):
        verified, points, predictions, radii = (
            each if each is None else each.detach().to(images.device)
            for each in (proof.verified, proof.counterexamples, proof.predictions, proof.radii)
        )
        assert verified is not None
        points = points if points is None else threat.project(points.to(images), images)
        return Proof(verified, counterexamples=points, predictions=predictions, radii=radii)
    raise PacrobustError(f"The verifier '{name_of(verifier)}' {fault}")


def unsound(verifier: Verifier | dict[str, Any], count: int, evidence: str = "") -> UnsoundError:
    """Return the error for a verifier that proved `count` images robust which are not."""
    table = verifier if isinstance(verifier, dict) else to_table(verifier)
    error = UnsoundError(
        f"The verifier '{table['name']}' is unsound: it verified {count} image{'s' * (count != 1)} "
        f"that can be misclassified within the threat{evidence and f' ({evidence})'}. No figure of "
        "it can be trusted. Leave it out and tell its author; `pacrobust plugin check` tests it."
    )
    error.verifiers = [table]
    return error


def name_images(flags: Flags, split: str, threat: str) -> str:
    """Return the evidence for `unsound`: "test images 3, 17 at L∞ 0.1"."""
    positions = np.flatnonzero(flags)
    listed = ", ".join(map(str, positions[:_NAMED_IMAGES]))
    more = " and more" * (len(positions) > _NAMED_IMAGES)
    return f"{split} image{'s' * (len(positions) > 1)} {listed}{more} at {threat}"


def _fault(verifier: Verifier, proof: Proof, images: Tensor, threat: Threat) -> str:
    if not _is_column(proof.verified, images) or proof.verified.dtype != torch.bool:
        return f"must give `verified` as a bool tensor of shape ({len(images)},)."
    if verifier.is_smoothing:
        return _smoothing_fault(proof, images)
    if proof.predictions is not None or proof.radii is not None:
        return "gave `predictions` or `radii`, which are smoothing's. Set is_smoothing = True."
    if (points := proof.counterexamples) is None:
        return ""
    if not isinstance(points, Tensor) or points.shape != images.shape:
        return f"must give `counterexamples` of shape {tuple(images.shape)}, or None."
    points = points.detach().to(images)
    if not ((threat.project(points, images) - points).abs() <= _PIXEL_ROUNDING).all():
        return (
            "gave counterexamples outside the ball or the pixel range. Pass them through "
            "threat.project(points, images)."
        )
    return ""


def _smoothing_fault(proof: Proof, images: Tensor) -> str:
    predictions, radii, shape = proof.predictions, proof.radii, f"shape ({len(images)},)"
    if predictions is None or not _is_column(predictions, images):
        return f"smooths, so it must give `predictions` of {shape}."
    if predictions.dtype not in (torch.int32, torch.int64) or predictions.min() < -1:
        return "must give `predictions` as integer classes, with −1 where it abstains."
    if radii is None or not _is_column(radii, images) or not radii.is_floating_point():
        return f"smooths, so it must give `radii` as floats of {shape}."
    if not (radii.isfinite() & (radii >= 0)).all() or radii[predictions < 0].any():
        return "must give `radii` that are finite and at least 0, and 0 where it abstains."
    return ""


def _is_column(value: object, images: Tensor) -> bool:
    return isinstance(value, Tensor) and value.shape == (len(images),)
