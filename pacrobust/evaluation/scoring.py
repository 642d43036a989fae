"""A network's whole score, filled in piece by piece so that it can stop and go on."""

import contextlib
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from pacrobust.config.describe import label_of, to_table, unused_label, walk
from pacrobust.config.settings import PrSettings
from pacrobust.config.structure import build_component
from pacrobust.core.interfaces import Attack
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import sample
from pacrobust.core.threat import Threat
from pacrobust.core.verifier import Verifier
from pacrobust.errors import InputError, PacrobustError
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.passes import BATCH_SIZE, Partial
from pacrobust.evaluation.suspicion import suspicions
from pacrobust.results.attacks import GIVES_LOSS, attack_table
from pacrobust.results.outcomes import Outcome, PrOutcome
from pacrobust.results.score import Score, describe_threat

log = logging.getLogger("pacrobust")

Announce = Callable[[str, int], contextlib.AbstractContextManager[object]]
"""Announces a piece of work by its name and its number of batches."""


def missing_attacks(score: Score | None, attacks: Sequence[Attack]) -> list[Attack]:
    """Return the attacks that a score does not hold yet, each once."""
    held = [json.loads(outcome.attack) for outcome in score.attacks.values()] if score else []
    missing = []
    for attack in attacks:
        if not any(describes(stored, attack) for stored in held):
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
        and describes(json.loads(pr.noise), settings.noise)
    ]
    return [r for r in dict.fromkeys(settings.radii) if r not in held] if settings.draws else []


def counted_by(pr: PrOutcome, settings: PrSettings) -> PrOutcome:
    """Return a stored PR with these levels. PR under other noise keeps its way of counting."""
    strict = settings.strict if describes(json.loads(pr.noise), settings.noise) else pr.strict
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
        with self.stage("clean", _batches(self.test)):
            clean = self.judge.clean(self.test)
        return Score(norm=self.threat.norm, radius=self.threat.radius, clean=clean, epoch=epoch)

    def resume(self, score: Score, attacks: Sequence[Attack] = ()) -> Score:
        """Return a stored score to add to. A random network's single draws are replaced first.

        The first release stored those, and their worst case with any others would be biased. The
        score stays as it is until every attack has run again. `attacks` need no rebuilding.
        """
        if score.clean.chance is not None or not self.judge.is_random(self.test):
            return score
        again = {label: _rebuilt(label, each, attacks) for label, each in score.attacks.items()}
        log.warning(
            "This model is random, and its stored score comes from single draws. Before anything "
            "is added, these are measured again as expectations: %s.",
            ", ".join(["clean", *again]),
        )
        own = attrs.evolve(self, threat=Threat(norm=score.norm, radius=score.radius))  # type: ignore[arg-type]
        clean = self.begin().clean
        attacked = {label: own._attacked(attack, clean) for label, attack in again.items()}
        warnings = suspicions(self.judge, self.test, own.threat, attacked)
        score.clean, score.attacks, score.warnings = clean, attacked, warnings
        for attack in again.values():
            self.partials.pop(self._key(attack), None)
        return score

    def add_attacks(
        self, score: Score, attacks: Sequence[Attack], after_each: Callable[[], None] = lambda: None
    ) -> None:
        """Run the missing attacks, and then look for signs that they were too weak."""
        missing = missing_attacks(score, attacks)
        for attack in missing:
            outcome = self._attacked(attack, score.clean)
            attacked = {**score.attacks, unused_label(label_of(attack), _taken(score)): outcome}
            if attack is missing[-1]:
                score.warnings = suspicions(self.judge, self.test, self.threat, attacked)
            score.attacks = attacked
            del self.partials[self._key(attack)]
            after_each()

    def _attacked(self, attack: Attack, clean: Outcome) -> Outcome:
        """Its pass stays in `partials` until the caller has stored the outcome."""
        label, partial = label_of(attack), self.partials.setdefault(self._key(attack), Partial())
        task = (self.test, attack, self.threat, label)
        with self.stage(self.prefix + label, _batches(self.test)):
            if self.losses:
                return self.judge.attacked(*task, partial=partial)
            return self.judge.accuracy(*task, clean=clean.correct, partial=partial)

    def _key(self, attack: Attack) -> str:
        return self.prefix + json.dumps(to_table(attack))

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
        score.pr[unused_label(label, _taken(score))] = PrOutcome(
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


def _rebuilt(label: str, outcome: Outcome, at_hand: Sequence[Attack]) -> Attack:
    stored = json.loads(outcome.attack)
    given = next((each for each in at_hand if describes(stored, each)), None)
    try:
        attack: Attack = given or build_component("attack", _without(stored, {GIVES_LOSS}))
    except PacrobustError as error:
        raise InputError(
            "This model is random, so its stored attacks, which saw single draws, must run again "
            f"before anything is added. '{label}' cannot be rebuilt, and the score is unchanged. "
            f"Load that attack's plugin, or evaluate without saving. {error}"
        ) from error
    return attack


def _without(stored: dict[str, Any], options: set[str]) -> dict[str, Any]:
    return {
        key: _without(value, options) if isinstance(value, dict) else value
        for key, value in stored.items()
        if key not in options
    }


def describes(stored: dict[str, Any], component: Attack | Verifier) -> bool:
    """Say whether a stored table is this component. It lacks options that a later release added.

    An attack's `unknown_options`, such as the hash of a file that is gone, match any stored value.
    """
    unknown = {name for _, each in walk(component) for name in getattr(each, "unknown_options", ())}
    traits = attack_table(component) if isinstance(component, Attack) else {}
    table = _without(to_table(component, whole=True) | traits, unknown)
    stored = _without(stored, unknown)
    return all(table.get(key) == value for key, value in stored.items()) and all(
        field.name in stored or getattr(component, field.name) == field.default
        for field in attrs.fields(type(component))
    )


def _batches(source: SplitSource) -> int:
    return source.steps(BATCH_SIZE)


def _taken(score: Score) -> set[str]:
    return {"clean", "worst-case", *score.attacks, *score.pr}
