"""The full score of a snapshot: clean, attacked and verified, corrupted and probabilistic."""

import logging
from collections.abc import Callable

import attrs
import numpy as np

from pacrobust.config.norms import norm_symbol
from pacrobust.config.settings import EvaluateSettings, PrSettings, ThreatSettings
from pacrobust.config.threats import further_threats
from pacrobust.core.progress import Progress
from pacrobust.core.snapshot import Snapshot
from pacrobust.core.source import SplitSource
from pacrobust.core.threat import Threat
from pacrobust.errors import InputError
from pacrobust.evaluation.distances.curve import find_curve, require_fixed_answers
from pacrobust.evaluation.examples import pick_examples
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.monitor import data_warnings, training_sample
from pacrobust.evaluation.passes import BATCH_SIZE, Partial
from pacrobust.evaluation.prover import require_verifiable
from pacrobust.evaluation.scoring import Scorer, counted_by, missing_attacks, missing_radii
from pacrobust.measuring.corruptions import add_corruptions, missing_corruptions
from pacrobust.measuring.cross_checks import gather_warnings
from pacrobust.measuring.refutation import check_proofs
from pacrobust.measuring.verifiers import add_verifiers, lacking_verifiers
from pacrobust.results.outcomes import PrOutcome
from pacrobust.results.run import Run
from pacrobust.results.score import Score, describe_threat

log = logging.getLogger("pacrobust")

_NEAR_GUESSING = 1.5


def score_snapshot(
    snapshot: Snapshot,
    settings: EvaluateSettings,
    progress: Progress,
    *,
    after_clean: Callable[[Score], None] = lambda _: None,
    held: Score | None = None,
    partials: dict[str, Partial] | None = None,
    tick: Callable[[], None] | None = None,
    title: str = "",
) -> Score:
    """Score the test images, or add what the score `held` lacks.

    Args:
        snapshot: The network, its images and its threat.
        settings: The attacks, further threats, curve, verifiers, corruptions and PR.
        progress: Shows each pass.
        after_clean: Is given the score before the slow attacks begin to fill it in.
        held: An earlier score of these weights. If its threat is not the snapshot's, that is a
            further one.
        partials: Passes that are under way. At each `tick` they and the score can be saved.
        tick: Is called after each batch, in place of the progress's own.
        title: Goes before the name of each pass.
    """
    splits, device = snapshot.splits, snapshot.network.device
    train = training_sample(splits, settings)
    scorer = Scorer(
        judge=Judge(snapshot.network, snapshot.streams, tick or progress.tick),
        threat=snapshot.threat,
        test=SplitSource(splits.test, device),
        train=SplitSource(train, device) if len(train) else None,
        partials={} if partials is None else partials,
        every_class=splits.every_class,
        stage=lambda name, batches: progress.stage(title + name, batches),
    )
    score = scorer.resume(held, settings.attacks) if held else scorer.begin(snapshot.epoch)
    of_data = data_warnings(splits, settings, by_epoch=False)
    early = [*snapshot.warnings, *of_data, *_guessing(score)]
    score.warnings = list(dict.fromkeys([*early, *score.warnings]))
    after_clean(score)
    threats = _threats(snapshot.threat, settings)
    if settings.curve:
        require_fixed_answers(scorer.judge, scorer.test)
    for verifier in lacking_verifiers(score, threats, settings.verifiers):
        require_verifiable(scorer.judge, scorer.test, verifier)
    try:
        for threat in threats.values():
            _attack(scorer, score, threat, settings)
        for name in threats if settings.curve else ():
            _add_curve(scorer, score, name)
        add_verifiers(scorer, score, threats, settings.verifiers)
        scorer.add_pr(score, settings.pr)
        score.pr = _recounted(score, settings.pr)
        add_corruptions(
            score,
            snapshot,
            scorer.judge,
            settings.corruptions,
            stage=scorer.stage,
            partials=scorer.partials,
        )
    finally:  # the score is saved after an unsound verifier's error too
        score.warnings = list(dict.fromkeys([*early, *score.warnings]))
        gather_warnings(score)
    return score


def as_asked(score: Score, snapshot: Snapshot) -> Score:
    """Return a stored score with the snapshot's threat as its main one, if it has met that."""
    threat = describe_threat(snapshot.threat.norm, snapshot.threat.radius)
    return score.under(threat) if threat in score.threats else score


def final_slots(run: Run) -> list[Score | None]:
    """Return a run's final scores, with `None` for each that it is still to get."""
    wanted = {*run.best_epochs, *run.final_scores, *(["last"] if run.status != "diverged" else [])}
    return [run.evaluation.get(name) for name in wanted]


def is_scored(run: Run, settings: EvaluateSettings) -> bool:
    """Say whether a run's final scores hold all that these settings ask for, examples aside."""
    return all(score and not _lacks_work(score, settings) for score in final_slots(run))


def _lacks_work(score: Score, settings: EvaluateSettings) -> bool:
    threats = _threats(ThreatSettings(norm=score.norm, radius=score.radius), settings)  # type: ignore[arg-type]
    return bool(
        any(missing_attacks(score.by_threat.get(name), settings.attacks) for name in threats)
        or (settings.curve and {each.norm for each in threats.values()} - score.curves.keys())
        or lacking_verifiers(score, threats, settings.verifiers)
        or missing_radii(score, settings.pr, len(score.clean.labels))
        or _recounted(score, settings.pr) != score.pr
        or missing_corruptions(score, settings.corruptions)
    )


def _recounted(score: Score, settings: PrSettings) -> dict[str, PrOutcome]:
    return {k: counted_by(pr, settings) if settings.draws else pr for k, pr in score.pr.items()}


def _threats(own: ThreatSettings, settings: EvaluateSettings) -> dict[str, Threat]:
    return {
        describe_threat(each.norm, each.radius): Threat(norm=each.norm, radius=each.radius)
        for each in (own, *further_threats(own, settings))
    }


def _attack(scorer: Scorer, score: Score, threat: Threat, settings: EvaluateSettings) -> None:
    """Run the missing attacks under one threat. Their random streams are the same under each."""
    name = describe_threat(threat.norm, threat.radius)
    if name not in score.by_threat:
        verified = any(threat.norm in each.norms for each in settings.verifiers)
        if not (settings.attacks or settings.curve or verified):
            return
        score.threats[name] = Score(
            norm=threat.norm, radius=threat.radius, clean=score.clean, epoch=score.epoch
        )
    under = score.by_threat[name]
    scorer = attrs.evolve(scorer, threat=threat, prefix="" if under is score else f"{name}, ")
    scorer.add_attacks(under, settings.attacks, lambda: _reconcile(score, under))
    if under.attacks:
        _reconcile(score, under)
    if settings.examples and settings.attacks and under.examples is None:
        with scorer.stage(f"{scorer.prefix}examples", 0):
            try:
                under.examples = pick_examples(
                    scorer.judge, scorer.test, threat, settings.attacks, under, settings.examples
                )
            except InputError as error:  # a stored attack whose files are gone
                log.warning("No adversarial examples are kept under %s. %s", name, error)


def _reconcile(score: Score, under: Score) -> None:
    """Hold the curves and the proofs that came earlier against the attacks under one threat."""
    for each in score.by_threat.values():
        if each.curve and each.norm == under.norm:
            each.curve = each.curve.capped(under.radius, ~under.robust)
    check_proofs(score)


def _add_curve(scorer: Scorer, score: Score, threat: str) -> None:
    """A norm has one curve, which the first score in that norm holds."""
    norm = score.by_threat[threat].norm
    if norm in score.curves:
        return
    under = next(each for each in score.by_threat.values() if each.norm == norm)
    key, whole = f"curve {under.threat}", score.under(under.threat)
    with scorer.stage(f"{norm_symbol(norm)} curve", scorer.test.steps(BATCH_SIZE)):
        partial = scorer.partials.setdefault(key, Partial())
        under.curve = find_curve(scorer.judge, scorer.test, whole, partial=partial)
    del scorer.partials[key]
    check_proofs(score)


def _guessing(score: Score) -> list[str]:
    chance = 1 / len(np.unique(score.clean.labels))
    if chance == 1 or score.clean.balanced_accuracy > min(_NEAR_GUESSING * chance, chance + 0.05):
        return []
    return [
        "Clean accuracy is no better than guessing. Either the network has not learnt, or its "
        "normalisation, its options or the order of the classes is wrong."
    ]
