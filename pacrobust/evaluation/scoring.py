"""A network's whole score, filled in piece by piece so that it can stop and go on."""

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from pacrobust.config.describe import label_of, to_table
from pacrobust.config.settings import PrSettings
from pacrobust.core.interfaces import Attack
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import sample
from pacrobust.core.threat import Threat
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.passes import BATCH_SIZE, Partial
from pacrobust.evaluation.suspicion import suspicions
from pacrobust.results.attacks import attack_table
from pacrobust.results.outcomes import PrOutcome
from pacrobust.results.score import Score, describe_threat

Announce = Callable[[str, int], contextlib.AbstractContextManager[object]]
"""Announces a piece of work by its name and its number of batches."""


def missing_attacks(score: Score | None, attacks: Sequence[Attack]) -> list[Attack]:
    """Return the attacks that a score does not hold yet, each once."""
    held = [json.loads(outcome.attack) for outcome in score.attacks.values()] if score else []
    missing = []
    for attack in attacks:
        if not any(_describes(stored, attack) for stored in held):
            held.append(to_table(attack))
            missing.append(attack)
    return missing


def missing_radii(score: Score | None, settings: PrSettings, images: int) -> list[float]:
    """Return the radii at which a score does not hold this PR setting yet."""
    wanted = (settings.norm, settings.draws, settings.size or images)
    held = [
        pr.radius
        for pr in (score.pr.values() if score else ())
        if (pr.norm, pr.draws, len(pr.clean)) == wanted
        and _describes(json.loads(pr.noise), settings.noise)
    ]
    return [r for r in dict.fromkeys(settings.radii) if r not in held] if settings.draws else []


def counted_by(pr: PrOutcome, settings: PrSettings) -> PrOutcome:
    """Return a stored PR with these levels. PR under other noise keeps its way of counting."""
    strict = settings.strict if _describes(json.loads(pr.noise), settings.noise) else pr.strict
    if (tuple(pr.levels), pr.strict) == (settings.levels, strict):
        return pr
    return attrs.evolve(pr, levels=np.array(settings.levels), strict=strict)


@attrs.define(kw_only=True, eq=False)
class Scorer:
    """Adds to a score whatever it lacks.

    Attributes:
        judge: Holds the network.
        threat: What the attacks may do.
        test: The images to score.
        train: A sample of training images for PR's train-test gap, if there is one.
        partials: Passes that were begun and not finished, by their keys.
        stage: Announces each piece of work.
        losses: Attack every image to the end, so that the outcomes hold robust losses, not NaN.
        every_class: Whether PR's sample takes an image of each class first.
        prefix: Sets this threat's passes apart from another's, in `partials` and on screen.
    """

    judge: Judge
    threat: Threat
    test: SplitSource
    train: SplitSource | None = None
    partials: dict[str, Partial] = attrs.Factory(dict)
    stage: Announce = lambda _name, _batches: contextlib.nullcontext()
    losses: bool = False
    every_class: bool = False
    prefix: str = ""

    def begin(self, epoch: int | None = None) -> Score:
        """Return a score of the clean images alone."""
        clean = self.judge.clean(self.test)
        return Score(norm=self.threat.norm, radius=self.threat.radius, clean=clean, epoch=epoch)

    def resume(self, score: Score) -> Score:
        """Return a stored score to add to. A random network loses verdicts from single draws.

        The first release stored those, and their worst case with any others would be biased.
        """
        if score.clean.chance is None and self.judge.is_random(self.test):
            score.clean, score.attacks = self.judge.clean(self.test), {}
        return score

    def add_attacks(self, score: Score, attacks: Sequence[Attack]) -> None:
        """Run the missing attacks, and then look for signs that they were too weak."""
        missing = missing_attacks(score, attacks)
        for attack in missing:
            label, key = label_of(attack), self.prefix + json.dumps(to_table(attack))
            with self.stage(self.prefix + label, _batches(self.test)):
                partial = self.partials.setdefault(key, Partial())
                task = (self.test, attack, self.threat, label)
                if self.losses:
                    outcome = self.judge.attacked(*task, partial=partial)
                else:
                    outcome = self.judge.accuracy(*task, clean=score.clean.correct, partial=partial)
            attacked = {**score.attacks, _unused(label, score): outcome}
            if attack is missing[-1]:
                score.warnings = suspicions(self.judge, self.test, self.threat, attacked)
            score.attacks = attacked
            del self.partials[key]

    def add_pr(self, score: Score, pr: PrSettings) -> None:
        """Measure PR at the missing radii."""
        for radius in missing_radii(score, pr, len(self.test)):
            self._add_radius(score, pr, Threat(norm=pr.norm, radius=radius))

    def _add_radius(self, score: Score, settings: PrSettings, ball: Threat) -> None:
        label = f"pr {label_of(settings.noise)} {ball.norm} {ball.radius:g}"
        sources = {"test": self._sampled(self.test, settings.size)}
        if self.train is not None:
            sources["train"] = self._sampled(self.train, min(len(self.train), len(sources["test"])))
        keys = {name: f"{label} {settings.draws} {name} {len(s)}" for name, s in sources.items()}
        found: dict[str, Any] = {}
        title = f"PR at {describe_threat(ball.norm, ball.radius)}"
        with self.stage(title, 2 * sum(map(_batches, sources.values()))):
            for name, source in sources.items():
                prefix = "train_" if name == "train" else ""
                partial = self.partials.setdefault(keys[name], Partial())
                found[f"{prefix}clean"] = self.judge.clean(source).correct
                found[f"{prefix}survived"] = self.judge.survivals(
                    source, settings.noise, ball, settings.draws, label, name, partial=partial
                )
        score.pr[_unused(label, score)] = PrOutcome(
            norm=ball.norm,
            radius=ball.radius,
            noise=json.dumps(to_table(settings.noise)),
            draws=settings.draws,
            levels=np.array(settings.levels),
            strict=settings.strict,
            seconds=sum(self.partials.pop(key).seconds for key in keys.values()),
            **found,
        )

    def _sampled(self, source: SplitSource, size: int | None) -> SplitSource:
        if size in (None, len(source)):
            return source
        chosen = sample(source.split, size, "evaluate.pr.size", every_class=self.every_class)
        return SplitSource(chosen, source.device)


def _describes(stored: dict[str, object], attack: Attack) -> bool:
    """Say whether a stored table is this attack. It lacks options that a later release added."""
    table = to_table(attack, whole=True) | attack_table(attack)
    return all(table.get(key) == value for key, value in stored.items()) and all(
        field.name in stored or getattr(attack, field.name) == field.default
        for field in attrs.fields(type(attack))
    )


def _batches(source: SplitSource) -> int:
    return source.steps(BATCH_SIZE)


def _unused(label: str, score: Score) -> str:
    taken = {"clean", "worst-case", *score.attacks, *score.pr}
    numbered = (label if n == 1 else f"{label} ({n})" for n in range(1, len(taken) + 2))
    return next(name for name in numbered if name not in taken)
