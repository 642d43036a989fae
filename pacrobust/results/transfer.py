"""A network's verdicts on the adversarial examples of several runs."""

import json

import attrs
import numpy as np

from pacrobust.results.outcomes import Flags, Share


@attrs.frozen(kw_only=True, eq=False)
class TransferOutcome:
    """One target's row of a transfer matrix.

    Attributes:
        weights: Which weights of each source and of the target, such as "best".
        norm: The norm of the threat.
        radius: Its radius.
        attack: The name and options of the attack that crafted the points, as JSON.
        fingerprint: That of the target's own weights.
        sources: As JSON, each source's name by the fingerprint of its weights.
        correct: For each source and image, whether the target was correct both on the clean image
            and at the source's point. For a random target it is one draw at the point.
    """

    weights: str
    norm: str
    radius: float
    attack: str
    fingerprint: str
    sources: str = "{}"
    correct: Flags = attrs.Factory(lambda: np.zeros((0, 0), bool))

    @property
    def setting(self) -> tuple[str, str, float, str]:
        """What the rows of one matrix share, besides their test images."""
        attack = json.dumps(json.loads(self.attack), sort_keys=True)
        return self.weights, self.norm, self.radius, attack

    @property
    def by_source(self) -> dict[str, Flags]:
        """The verdicts by the source's fingerprint. The target's own are the white-box ones."""
        return dict(zip(json.loads(self.sources), self.correct, strict=True))

    @property
    def accuracies(self) -> dict[str, Share]:
        """The accuracy on each source's points, by the source's name."""
        names = json.loads(self.sources).values()
        return {name: Share.of(row) for name, row in zip(names, self.correct, strict=True)}

    def with_source(self, fingerprint: str, name: str, correct: Flags) -> "TransferOutcome":
        """Return the record with a new source. A name that is taken gets the fingerprint."""
        names = json.loads(self.sources)
        names[fingerprint] = f"{name} ({fingerprint})" if name in names.values() else name
        rows = np.array([*self.correct, correct])
        return attrs.evolve(self, sources=json.dumps(names), correct=rows)
