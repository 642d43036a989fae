"""Holding a score's proofs against every misclassified point that it knows of."""

import json

from pacrobust.evaluation.proofs import name_images, unsound
from pacrobust.results.outcomes import Flags
from pacrobust.results.score import Score


def broken_within(score: Score, under: Score) -> Flags:
    """Return the images that anything broke in one threat's ball, or in a smaller one."""
    broken = ~under.unbroken
    for each in score.by_threat.values():
        if each.norm == under.norm and each.radius < under.radius:
            broken = broken | ~each.unbroken
    if curve := score.curves.get(under.norm):
        broken = broken | (curve.distances.astype(float) <= under.radius)
    return broken


def check_proofs(score: Score) -> None:
    """Raise the error of an unsound verifier, once every such verifier's outcomes are withdrawn."""
    errors = {}
    for under in (each for each in score.by_threat.values() if each.verifiers):
        broken = broken_within(score, under)
        for outcome in under.verifiers.values():
            if (wrong := outcome.verified & broken).any():
                name, images = (
                    json.loads(outcome.verifier)["name"],
                    name_images(wrong, "test", under.threat),
                )
                errors.setdefault(outcome.verifier, unsound(name, int(wrong.sum()), images))
    for options in errors:
        withdraw(score, options)
    for error in errors.values():
        raise error


def withdraw(score: Score, options: str) -> None:
    """Move a verifier's outcomes under every threat to `refuted`, where they count for nothing."""
    for under in score.by_threat.values():
        for label in [k for k, each in under.verifiers.items() if each.verifier == options]:
            under.refuted[label] = under.verifiers.pop(label)
