"""One network's robustness on one set of test images."""

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.config.norms import norm_symbol
from pacrobust.errors import InputError
from pacrobust.results.corruption import CorruptionOutcome
from pacrobust.results.curve import Curve
from pacrobust.results.examples import Examples
from pacrobust.results.outcomes import Flags, Outcome, PrOutcome, worst_of
from pacrobust.results.transfer import TransferOutcome


@attrs.define(kw_only=True, eq=False, repr=False)
class Score:
    """Clean, worst-case and probabilistic robustness.

    Attributes:
        norm: The threat's norm.
        radius: The threat's radius.
        clean: The outcomes on unperturbed images.
        attacks: The outcomes under each attack, by its label.
        pr: Probabilistic robustness, by the label of its setting.
        warnings: Signs that robust accuracy is overestimated, such as gradient masking.
        epoch: The epoch of the weights, if they come from a run.
        threats: The scores under other threats, by names such as "L2 0.5".
        curve: Each image's smallest adversarial distance, in this norm.
        corruptions: Accuracy under each corruption, by its label.
        transfer: Accuracy on other runs' adversarial examples, by their source's label.
        examples: A few adversarial examples to look at.
    """

    norm: str
    radius: float
    clean: Outcome
    attacks: dict[str, Outcome] = attrs.Factory(dict)
    pr: dict[str, PrOutcome] = attrs.Factory(dict)
    warnings: list[str] = attrs.Factory(list)
    epoch: int | None = None
    threats: dict[str, "Score"] = attrs.Factory(dict)
    curve: Curve | None = None
    corruptions: dict[str, CorruptionOutcome] = attrs.Factory(dict)
    transfer: dict[str, TransferOutcome] = attrs.Factory(dict)
    examples: Examples | None = None

    @property
    def worst_case(self) -> Outcome:
        """Each image's worst outcome over all attacks."""
        if not self.attacks:
            raise InputError("No attack was run, so there is no robust accuracy. Name one.")
        return worst_of([self.clean, *self.attacks.values()])

    @property
    def distances(self) -> NDArray[np.float32]:
        """The norm of the smallest adversarial perturbation found for each image."""
        if self.curve is None:
            raise InputError("No distances were measured. Set curve to true.")
        return self.curve.distances

    @property
    def robust(self) -> Flags:
        """Whether each image was correct when clean and under every attack."""
        return self.worst_case.correct

    @property
    def clean_accuracy(self) -> float:
        return self.clean.accuracy.value

    @property
    def robust_accuracy(self) -> float:
        return self.worst_case.accuracy.value

    def __repr__(self) -> str:
        threat = describe_threat(self.norm, self.radius)
        lines = [("clean", self.clean.accuracy)]
        lines += [(f"{name}, {threat}", each.accuracy) for name, each in self.attacks.items()]
        if len(self.attacks) > 1:
            lines.append(("worst case of these", self.worst_case.accuracy))
        lines += [(f"mean {name}", each.mean()) for name, each in self.pr.items()]
        width = max(len(name) for name, _ in lines)
        text = [f"{name:<{width}}  {share}" for name, share in lines]
        text += dict.fromkeys(f"PR by {each.protocol}" for each in self.pr.values())
        return "\n".join(text + [f"warning: {warning}" for warning in self.warnings])


def describe_threat(norm: str, radius: float) -> str:
    """Format a threat as papers do: "L∞ 8/255"."""
    levels = radius * 255
    whole = abs(levels - round(levels)) < 1e-9 and round(levels) % 51
    return f"{norm_symbol(norm)} " + (f"{levels:.0f}/255" if whole else f"{radius:g}")
