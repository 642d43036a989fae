"""Whether perturbed images lie in the ball and the pixel range."""

from torch import Tensor

from pacrobust.core.contract import checked_points
from pacrobust.core.threat import Threat
from pacrobust.errors import PacrobustError
from pacrobust.testing.verdicts import FaultError


def check_points(owner: object, points: object, images: Tensor, threat: Threat) -> None:
    """Apply the engine's own test of an attack's points, to an attack's or a method's."""
    try:
        checked_points(owner, points, images, threat)  # type: ignore[arg-type]
    except PacrobustError as error:
        kind = getattr(owner, "component_kind", "attack")
        raise FaultError(str(error).replace("The attack", f"The {kind}", 1)) from error
    if isinstance(points, Tensor) and points.dtype != images.dtype:
        raise FaultError(f"perturb returned {points.dtype}. Return the images' own {images.dtype}.")
