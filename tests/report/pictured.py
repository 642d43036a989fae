"""Runs with classes, distances, examples and transfer rows of known figures."""

import json

import attrs
import numpy as np

from pacrobust.report.figures import canvas
from pacrobust.report.study import Study
from pacrobust.results.curve import Curve
from pacrobust.results.examples import AdversarialExamples
from pacrobust.results.transfer import TransferOutcome
from tests.report.synthetic import PGD, flags


def drawn(section, *runs, **options):
    """Return a section's figures, each with its plot."""
    with canvas.styled():
        return [(p, canvas.compose(p)) for p in section.plots(Study.of(runs, **options))]


def with_classes(run, names):
    run.provenance["classes"] = list(names)
    for score in run.evaluation.values():
        score.clean.labels[:] = np.arange(len(score.clean.labels)) % len(names)
    return run


def with_curve(run, distances, norm="linf"):
    for score in run.evaluation.values():
        if norm != score.norm:
            other = attrs.evolve(score, norm=norm, radius=0.5, pr={}, threats={})
            score = score.threats.setdefault(other.threat, other)
        score.curve = Curve(norm=norm, distances=np.array(distances, np.float32))
    return run


def with_examples(run, shape=(3, 4, 4), count=2, largest=8 / 255, **more):
    generator = np.random.default_rng(0)
    for score in run.evaluation.values():
        score.examples = AdversarialExamples(
            positions=np.arange(count),
            labels=np.zeros(count, np.int64),
            confidence=np.full(count, 0.9, np.float32),
            predicted=np.ones(count, np.int64),
            predicted_confidence=np.full(count, 0.6, np.float32),
            images=generator.integers(0, 256, (count, *shape), np.uint8),
            changes=generator.choice(np.array([-127, 127], np.int8), (count, *shape)),
            largest=np.full(count, largest, np.float32),
            **more,
        )
    return run


def with_transfer(runs, survivors):
    """`survivors(source, target)` is how many images stay correct, or `None` if they never met."""
    for target in runs:
        score = target.evaluation["best"]
        row = TransferOutcome(
            weights="best",
            norm="linf",
            radius=8 / 255,
            attack=json.dumps(PGD),
            fingerprint=f"{target.name}{target.seed}",
        )
        for source in runs:
            if (count := survivors(source, target)) is not None:
                name, correct = (
                    f"{source.name}, seed {source.seed}",
                    flags(count, len(score.clean.labels)),
                )
                row = row.with_source(f"{source.name}{source.seed}", name, correct)
        score.transfer["pgd-20"] = row
    return runs
