"""Adding verifiers to a score: the cheapest first, each on the images that are still open."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from pacrobust.config.describe import label_of, to_json, unused_label
from pacrobust.core.threat import Threat
from pacrobust.core.verifier import Verifier
from pacrobust.evaluation.passes import Partial
from pacrobust.evaluation.prover import Prover, audit_sample, count_batches
from pacrobust.evaluation.scoring import Scorer, describes
from pacrobust.measuring.refutation import broken_within, check_proofs
from pacrobust.results.outcomes import Flags
from pacrobust.results.score import Score
from pacrobust.results.verification import SmoothingOutcome, VerifierOutcome

Stored = TypeVar("Stored", VerifierOutcome, SmoothingOutcome)


def lacking_verifiers(
    score: Score | None, threats: Mapping[str, Threat], verifiers: Sequence[Verifier]
) -> list[Verifier]:
    """Return the verifiers that have work left under any of these threats."""
    return [
        verifier
        for verifier in verifiers
        if any(_lacks(score, name, verifier) for name in _served(verifier, threats))
    ]


def add_verifiers(
    scorer: Scorer, score: Score, threats: Mapping[str, Threat], verifiers: Sequence[Verifier]
) -> None:
    """Do the verifiers' missing work. At each tick the score and its partials can be saved."""
    for verifier in sorted(verifiers, key=lambda each: each.cost):
        for name in _served(verifier, threats):
            if _lacks(score, name, verifier):
                prover = Prover(
                    scorer.judge, scorer.test, verifier, threats[name], (label_of(verifier),)
                )
                add = _add_smoothing if verifier.is_smoothing else _add_proofs
                add(scorer, score, score.by_threat[name], prover)


def _served(verifier: Verifier, threats: Mapping[str, Threat]) -> list[str]:
    return [name for name, each in threats.items() if each.norm in verifier.norms]


def _lacks(score: Score | None, threat: str, verifier: Verifier) -> bool:
    if score is None or (under := score.by_threat.get(threat)) is None:
        return True
    if verifier.is_smoothing:
        return not _label(score.smoothing_in(under.norm), verifier)
    label = _label(under.verifiers, verifier)
    # Images open again when the verifier that had settled them is withdrawn.
    return not label or bool((under.unknown & ~under.verifiers[label].tried).any())


def _label(stored: Mapping[str, Stored], verifier: Verifier) -> str | None:
    held = (k for k, each in stored.items() if describes(json.loads(each.verifier), verifier))
    return next(held, None)


def _add_proofs(scorer: Scorer, score: Score, under: Score, prover: Prover) -> None:
    verifier, none = prover.verifier, np.zeros_like(under.clean.correct)
    label = _label(under.verifiers, verifier) or unused_label(label_of(verifier), under.verifiers)
    earlier = under.verifiers.get(label) or VerifierOutcome(
        verifier=to_json(verifier), tried=none, verified=none, falsified=none, audited=0
    )
    tried = (under.unknown if under.verifiers else under.unbroken) & ~earlier.tried
    refuted = _label(under.refuted, verifier)
    suspects = under.refuted[refuted].verified if refuted else None
    audited = audit_sample(verifier, under.clean, broken_within(score, under), suspects)
    key = _key(verifier, under.threat, tried)
    batches = count_batches(verifier, int(audited.sum()), int(tried.sum()))
    with scorer.stage(f"{label}, {under.threat}", batches):
        if key not in scorer.partials:  # a pass that has begun has passed its audit
            prover.audit(audited, "test")
        verified, falsified = prover.settle(tried, scorer.partials.setdefault(key, Partial()))
    under.refuted.pop(refuted or "", None)
    under.verifiers[label] = VerifierOutcome(
        verifier=earlier.verifier,
        tried=earlier.tried | tried,
        verified=earlier.verified | verified,
        falsified=earlier.falsified | falsified,
        audited=int(audited.sum()),
        seconds=earlier.seconds + scorer.partials.pop(key).seconds,
    )
    check_proofs(score)


def _add_smoothing(scorer: Scorer, score: Score, under: Score, prover: Prover) -> None:
    """Its radii serve every threat in the norm, and the first of those holds them."""
    verifier, holder = (
        prover.verifier,
        next(s for s in score.by_threat.values() if s.norm == under.norm),
    )
    label = unused_label(label_of(verifier), score.smoothing_in(under.norm))
    key = f"smoothing {to_json(verifier)} {under.norm}"
    with scorer.stage(label, count_batches(verifier, len(scorer.test))):
        predictions, radii = prover.smooth(scorer.partials.setdefault(key, Partial()))
    holder.smoothing[label] = SmoothingOutcome(
        verifier=to_json(verifier),
        labels=score.clean.labels,
        predictions=predictions,
        radii=radii,
        failure_chance=float(verifier.failure_chance),
        seconds=scorer.partials.pop(key).seconds,
    )


def _key(verifier: Verifier, threat: str, tried: Flags) -> str:
    """An attack that is added before a resume changes the images, and so the pass."""
    images = hashlib.sha256(np.packbits(tried).tobytes()).hexdigest()[:16]
    return f"verifier {to_json(verifier)} {threat} {images}"
