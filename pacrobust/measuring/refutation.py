"""Holding a score's proofs against all known errors, and withdrawing those that fail."""

import contextlib
import json
from collections.abc import Callable, Iterator

import numpy as np

from pacrobust.evaluation.proofs import UnsoundError, name_images, unsound
from pacrobust.results.outcomes import Flags
from pacrobust.results.run import Note, Run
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
    """Raise the error of an unsound verifier if any verified image is broken."""
    errors = []
    for under in (each for each in score.by_threat.values() if each.verifiers):
        broken = broken_within(score, under)
        for outcome in under.verifiers.values():
            if (wrong := outcome.verified & broken).any():
                images = name_images(wrong, "test", under.threat)
                errors.append(unsound(json.loads(outcome.verifier), int(wrong.sum()), images))
    if errors:
        errors[0].verifiers = [table for each in errors for table in each.verifiers]
        raise errors[0]


def withdraw(run: Run, error: UnsoundError) -> bool:
    """Take the figures of the unsound verifiers out of a run, and say whether it had any.

    Final outcomes move to `refuted`, from where they lead a later audit to the same images.
    """
    found = False
    for under in (each for score in run.evaluation.values() for each in score.by_threat.values()):
        for label, outcome in list(under.verifiers.items()):
            if json.loads(outcome.verifier) in error.verifiers:
                under.refuted[label], found = under.verifiers.pop(label), True
    tables = [n for n, t in enumerate(run.epochs.settings) if t.get("verifier") in error.verifiers]
    for column in (each for each in run.epochs if each.endswith("_verified_accuracy")):
        rows = np.isin(run.epochs["settings"], tables) & np.isfinite(run.epochs[column])
        run.epochs[column][rows], found = np.nan, found or bool(rows.any())
    if found:
        run.notes.append(Note("warning", run.epochs.rows, f"{error} Its figures were withdrawn."))
    return found


@contextlib.contextmanager
def withdrawing(run: Run, save: Callable[[], None]) -> Iterator[None]:
    """Before an unsound verifier's error leaves the block, withdraw its figures for good."""
    try:
        yield
    except UnsoundError as error:
        if withdraw(run, error):
            save()
        raise
