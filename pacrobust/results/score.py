"""One network's robustness on one set of test images."""

import json
from collections.abc import Iterator

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.config.norms import norm_symbol
from pacrobust.errors import InputError, suggest
from pacrobust.results.corruption import CorruptionOutcome, describe_corruptions
from pacrobust.results.curve import Curve
from pacrobust.results.examples import AdversarialExamples
from pacrobust.results.outcomes import Flags, Outcome, PrOutcome, Share, worst_of
from pacrobust.results.transfer import TransferOutcome
from pacrobust.results.verification import SmoothingOutcome, VerifierOutcome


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
        transfer: Its row of each transfer matrix, by the label of the attack, threat and weights.
        examples: A few adversarial examples to look at.
        verifiers: What each verifier proved under this threat, by its label, in their order.
        smoothing: The certificates of each smoothed classifier, by its label. The first score in
            its norm holds them, for every radius.
        refuted: The outcomes of verifiers that were later shown to be unsound. They count nowhere.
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
    examples: AdversarialExamples | None = None
    verifiers: dict[str, VerifierOutcome] = attrs.Factory(dict)
    smoothing: dict[str, SmoothingOutcome] = attrs.Factory(dict)
    refuted: dict[str, VerifierOutcome] = attrs.Factory(dict)

    @property
    def worst_case(self) -> Outcome:
        """Each image's worst outcome over all attacks."""
        if not self.attacks:
            raise InputError("No attack was run, so there is no robust accuracy. Name one.")
        return worst_of([self.clean, *self.attacks.values()])

    @property
    def threat(self) -> str:
        """The threat's name, such as "L∞ 8/255"."""
        return describe_threat(self.norm, self.radius)

    @property
    def by_threat(self) -> dict[str, "Score"]:
        """This score and those of `threats`, by their threats' names."""
        return {self.threat: self, **self.threats}

    @property
    def union(self) -> Outcome:
        """Each image's worst outcome over all attacks, under this threat and every other."""
        attacked = [each for each in self.by_threat.values() if each.attacks] or [self]
        return worst_of([self.clean, *(each.worst_case for each in attacked)])

    @property
    def union_accuracy(self) -> float:
        return self.union.accuracy.value

    @property
    def curves(self) -> dict[str, Curve]:
        """The curve of each norm that has one."""
        return {each.norm: each.curve for each in self.by_threat.values() if each.curve}

    def smoothing_in(self, norm: str) -> dict[str, SmoothingOutcome]:
        """Return the smoothed classifiers of this norm, whichever threat's score holds them."""
        scores = [each for each in self.by_threat.values() if each.norm == norm]
        return {label: outcome for each in scores for label, outcome in each.smoothing.items()}

    def under(self, threat: str) -> "Score":
        """Return a copy in which the named threat is the main one, and the rest are `threats`."""
        if threat not in self.by_threat:
            raise InputError(f"There is no score under {threat}. {suggest(threat, self.by_threat)}")
        others = self.by_threat | {self.threat: attrs.evolve(self, threats={})}
        main = others.pop(threat)
        return attrs.evolve(
            main,
            threats=others,
            curve=self.curves.get(main.norm),
            smoothing=self.smoothing_in(main.norm),
            pr=self.pr,
            corruptions=self.corruptions,
            transfer=self.transfer,
            warnings=self.warnings,
        )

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

    @property
    def verified(self) -> Flags:
        """Whether a verifier proved each image robust."""
        if not self.verifiers:
            raise InputError("No verifier was run, so there is no verified accuracy. Name one.")
        flags: Flags = np.any([each.verified for each in self.verifiers.values()], axis=0)
        return flags

    @property
    def verified_accuracy(self) -> float:
        return float(self.verified.mean())

    @property
    def unbroken(self) -> Flags:
        """Whether each image is correct, and neither an attack nor a verifier broke it."""
        flags = self.robust if self.attacks else self.clean.correct
        for each in self.verifiers.values():
            flags = flags & ~each.falsified
        return flags

    @property
    def unknown(self) -> Flags:
        """Whether each image is neither verified nor broken."""
        return self.unbroken & ~self.verified

    @property
    def bracket(self) -> tuple[Share, Share]:
        """The verified and the unbroken share, between which true robust accuracy lies."""
        return Share.of(self.verified), Share.of(self.unbroken)

    def __repr__(self) -> str:
        lines = [("clean", str(self.clean.accuracy))]
        for each in self.by_threat.values():
            lines += [*_attack_lines(each), *_verifier_lines(each)]
        if len(attacked := [name for name, each in self.by_threat.items() if each.attacks]) > 1:
            lines.append((f"union of these {len(attacked)} threats", str(self.union.accuracy)))
        lines += [_curve_line(each, each.curve) for each in self.by_threat.values() if each.curve]
        smoothed: dict[str, SmoothingOutcome] = {}
        for name, each in self.by_threat.items():
            smoothed |= (found := self.smoothing_in(each.norm))
            lines += [(f"{k}, {name}", str(v.accuracy(each.radius))) for k, v in found.items()]
        lines += [(f"mean {name}", str(each.mean())) for name, each in self.pr.items()]
        lines += describe_corruptions(self.corruptions)
        width = max(len(name) for name, _ in lines)
        text = [f"{name:<{width}}  {figure}" for name, figure in lines]
        text += dict.fromkeys(f"PR by {each.protocol}" for each in self.pr.values())
        text += [f"'{label}' {each.caveat}" for label, each in smoothed.items()]
        return "\n".join(text + [f"warning: {warning}" for warning in self.warnings])


def broken_counts(outcome: Outcome) -> dict[str, int]:
    """Return how many images each part of an ensemble broke; nothing for another attack."""
    if outcome.parts is None or outcome.broken_by is None:
        return {}
    return {part: int((outcome.broken_by == part).sum()) for part in json.loads(outcome.parts)}


def _attack_lines(score: Score) -> Iterator[tuple[str, str]]:
    for name, outcome in score.attacks.items():
        yield f"{name}, {score.threat}", str(outcome.accuracy)
        if counts := broken_counts(outcome):
            yield "  images broken by", ", ".join(f"{part} {n}" for part, n in counts.items())
    if len(score.attacks) > 1:
        yield "worst case of these", str(score.worst_case.accuracy)


def _verifier_lines(score: Score) -> Iterator[tuple[str, str]]:
    for label in score.refuted:
        yield f"{label}, {score.threat}", "withdrawn, since this verifier is unsound"
    if not score.verifiers:
        return
    low, high = score.bracket
    yield f"verified, {score.threat}", str(low)
    for label, each in score.verifiers.items():
        settled = f"{each.verified.sum()} verified of {each.tried.sum()} tried"
        yield (
            f"  by {label}",
            settled + f", {each.falsified.sum()} broken" * bool(each.falsified.any()),
        )
    yield (
        "  true robust accuracy",
        f"{low.value:.2%} to {high.value:.2%} of these images; {score.unknown.sum()} unknown"
        + ("" if score.attacks else ", and no attack was run"),
    )


def _curve_line(score: Score, curve: Curve) -> tuple[str, str]:
    median, beyond = float(np.median(curve.distances)), float(curve.accuracy(score.radius))
    return (
        f"median {norm_symbol(curve.norm)} distance",
        f"{median:.4g}; {beyond:.2%} lie beyond {score.threat}",
    )


def describe_threat(norm: str, radius: float) -> str:
    """Format a threat as papers do: "L∞ 8/255"."""
    levels = radius * 255
    whole = abs(levels - round(levels)) < 1e-9 and round(levels) % 51
    return f"{norm_symbol(norm)} " + (f"{levels:.0f}/255" if whole else f"{radius:g}")
