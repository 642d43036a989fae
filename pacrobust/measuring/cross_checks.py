"""Warnings from holding a score's threats and curves against each other."""

import re
from collections.abc import Iterator

from pacrobust.results.outcomes import Flags
from pacrobust.results.score import Score

_MARGIN = 0.01
_UNDER = "Under "


def gather_warnings(score: Score) -> None:
    """Give a score the warnings of its threats, its curves and this file, afresh."""
    own = [text for text in score.warnings if not text.startswith(_UNDER)]
    found = []
    for name, each in score.by_threat.items():
        texts = [] if each is score else [text for text in each.warnings if text not in own]
        texts += [*_overlooked(each, score), *_settled(each)]
        found += [f"{_UNDER}{name}: {text}" for text in texts]
    found += [curve.warning for curve in score.curves.values() if curve.warning]
    score.warnings = list(dict.fromkeys([*own, *found]))


def _settled(under: Score) -> Iterator[str]:
    """Say where proofs have answered the suspicion of gradient masking."""
    doubts = (text for text in under.warnings if not text.startswith(_UNDER))
    is_exact = under.attacks and under.verifiers and (under.verified == under.robust).all()
    if is_exact and any(re.search("(?i)robust accuracy .*too high", text) for text in doubts):
        yield "Every image that withstood the attacks is verified, so robust accuracy is exact."


def _overlooked(under: Score, score: Score) -> Iterator[str]:
    """Say where another search has broken clearly more images in this ball than its attacks."""
    if not under.attacks or under.clean.chance is not None:  # noisy verdicts differ by themselves
        return
    left: dict[str, Flags] = {
        f"the attacks at the smaller {name} leave": each.robust
        for name, each in score.by_threat.items()
        if each.attacks and each.norm == under.norm and each.radius < under.radius
    }
    if curve := score.curves.get(under.norm):
        left["the search for distances leaves"] = curve.distances > under.radius
    if under.verifiers:
        left["the verifiers' counterexamples leave"] = under.unbroken
    count, size = int(under.robust.sum()), len(under.robust)
    least = min(left, key=lambda name: left[name].sum(), default=None)
    if least and count - left[least].sum() > max(1, _MARGIN * size):
        tried = any(outcome.parts for outcome in under.attacks.values())
        yield (
            f"Robust accuracy is too high: {count} of {size} images withstand its attacks, but "
            f"{least} only {left[least].sum()}. "
            + ("Quote the lower figure." if tried else "Add `ensemble` to the attacks.")
        )
