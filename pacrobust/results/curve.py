"""Each image's smallest adversarial distance, and so robust accuracy against the radius."""

import attrs
import numpy as np
from numpy.typing import NDArray


@attrs.frozen(kw_only=True, eq=False)
class Curve:
    """Upper bounds on the distance to a misclassified point.

    Attributes:
        norm: The norm of the distances.
        distances: One for each image: 0 if it is wrong when clean, infinite if none was found.
        seconds: How long it took.
    """

    norm: str
    distances: NDArray[np.float32]
    seconds: float = 0.0
