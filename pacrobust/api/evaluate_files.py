"""Scoring runs and files of weights, and saving what is found where the report reads it."""

import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from pacrobust.config.settings import EvaluateSettings, ThreatSettings
from pacrobust.config.structure import build
from pacrobust.config.threats import misfit_steps
from pacrobust.core.progress import Progress
from pacrobust.errors import InputError
from pacrobust.loading.opening import open_target
from pacrobust.loading.request import Request
from pacrobust.loading.target import Target
from pacrobust.measuring.scores import as_asked, score_snapshot
from pacrobust.results.loading import run_folders
from pacrobust.results.run import Run, score_name
from pacrobust.results.score import Score, describe_threat
from pacrobust.results.store import read_run
from pacrobust.runs.changes import record_scoring_code
from pacrobust.runs.imported import Imported
from pacrobust.runs.saving import amending, check_ended, why_foreign, why_unfinished
from pacrobust.suites.attack_checks import check_scoring
from pacrobust.suites.verifier_checks import check_verifiers

log = logging.getLogger("pacrobust")

Scored = tuple[Target, Score]


@attrs.frozen(kw_only=True)
class Evaluation:
    """What `pacrobust evaluate` does.

    Attributes:
        request: The weights and the changes to their settings.
        with_pr: Whether PR is measured even if none of its keys is set.
        progress: Shows each pass.
        announce: Is given each score before its slow attacks begin.
    """

    request: Request
    with_pr: bool
    progress: Progress
    announce: Callable[[Target, Score], None]

    def unsaved(self) -> Scored:
        """Score one set of weights afresh, and write nothing."""
        target = open_target(self.request, self.progress)
        warnings = (*target.snapshot.warnings, *self._misfits(target))
        target = attrs.evolve(target, snapshot=attrs.evolve(target.snapshot, warnings=warnings))
        return target, self._score(target, self._settings(target, None, saving=False))

    def into_runs(self) -> Iterator[Scored]:
        """Add to the results of the run, or of each run below the folder. All are checked first."""
        wanted = {}
        for folder in _runs_to_amend(self.request.path):
            try:
                wanted[folder] = self._checked(folder)
            except InputError as error:
                raise InputError(f"{folder.name}: {error}") from error
        for folder, names in wanted.items():
            for name in names:
                with amending(folder) as run:
                    target = self._open(folder, name)
                    held = run.evaluation.get(name)
                    settings = self._settings(target, held, saving=True)
                    if name == names[0]:
                        record_scoring_code(folder, run, settings)
                    score = run.evaluation[name] = self._score(target, settings, held)
                yield target, as_asked(score, target.snapshot)

    def into_folder(self, out: Path, name: str | None) -> Scored:
        """Add to the results of a file of weights in a folder of runs."""
        target = open_target(self.request, self.progress)
        for problem in self._misfits(target):
            raise InputError(problem)
        place = Imported.of_file(target, out, name)
        settings = self._settings(target, place.stored_score(), saving=True)
        announce = functools.partial(self.announce, target)
        with target.kernels():
            score = place.add_score(target.snapshot, settings, self.progress, announce)
        return target, score

    def _checked(self, folder: Path) -> list[str]:
        """Return the names of the weights to score, or refuse what would not be this run's."""
        run, request = read_run(folder), self.request
        names = [request.weights] if request.weights else list(run.final_scores)
        names = list(dict.fromkeys(score_name(run, name) for name in names))
        target = self._open(folder, names[0] if names else None)
        check_ended(run, folder)
        if run.status == "diverged" and names[0].startswith("last"):
            raise InputError("The run diverged, so its last weights get no score. Name `best`.")
        sizes = target.config.evaluate.train_size, run.config["evaluate"].get("train_size")
        test = target.snapshot.splits.test.fingerprint(), run.provenance["fingerprints"]["test"]
        for what, (ours, theirs) in (
            ("other test images", test),
            ("another sample of training images", sizes),
            ("another seed", (target.snapshot.streams.seed, run.seed)),
        ):
            if ours != theirs:
                raise InputError(
                    f"A score with {what} cannot join the run's own. Leave out that change or "
                    f"--save, or save it apart: name {folder / 'last.safetensors'}, with --out."
                )
        for problem in self._misfits(target):
            raise InputError(problem)
        for name in names:
            settings = self._settings(target, run.evaluation.get(name), saving=True)
        if names:
            snapshot = target.snapshot
            check_verifiers(settings.verifiers, snapshot.network, snapshot.splits)
        return names

    def _open(self, folder: Path, weights: str | None) -> Target:
        return open_target(attrs.evolve(self.request, path=folder, weights=weights), self.progress)

    def _settings(self, target: Target, held: Score | None, *, saving: bool) -> EvaluateSettings:
        """Of a run's own settings, the attacks and threats apply unasked, and nothing slower."""
        asked, sets = target.config.evaluate, self.request.sets
        with_pr = self.with_pr or bool(sets("evaluate.pr"))
        verifiers = asked.verifiers if sets("evaluate.verifiers") else ()
        used = asked.attacks or verifiers
        with_threats = sets("evaluate.threats") or (used and not sets("threat"))
        settings = attrs.evolve(
            asked,
            pr=asked.pr if with_pr else attrs.evolve(asked.pr, draws=0),
            threats=asked.threats if with_threats else (),
            curve=asked.curve and bool(sets("evaluate.curve")),
            verifiers=verifiers,
            corruptions=asked.corruptions if sets("evaluate.corruptions") else (),
            examples=asked.examples if saving else 0,
        )
        check_scoring(settings, target.snapshot.threat, target.snapshot.splits, held)
        return settings

    def _misfits(self, target: Target) -> Iterator[str]:
        """Notice a radius, or a run's own step size, that was not meant for the asked threat."""
        own = build(ThreatSettings, target.run.config["threat"] if target.run else {})
        asked, sets = target.config.threat, self.request.sets
        if asked.norm != own.norm and not sets("threat.radius"):
            yield (
                f"The radius of {describe_threat(asked.norm, asked.radius)} is that of "
                f"{describe_threat(own.norm, own.radius)}, and means something else in this norm. "
                "Give --radius with --norm."
            )
        if target.run and not sets("evaluate.attacks"):
            yield from misfit_steps(target.config.evaluate.attacks, own, asked)

    def _score(
        self, target: Target, settings: EvaluateSettings, held: Score | None = None
    ) -> Score:
        with target.kernels():
            return score_snapshot(
                target.snapshot,
                settings,
                self.progress,
                held=held,
                after_clean=functools.partial(self.announce, target),
            )


def _runs_to_amend(path: Path) -> list[Path]:
    """Among several runs, pass over those that can take no score."""
    folders = run_folders(path.parent if path.expanduser().is_file() else path)
    if len(folders) == 1:
        return folders
    reasons = {folder: _why_not(read_run(folder)) for folder in folders}
    for folder in filter(reasons.get, folders):
        log.warning("%s is left out, since %s.", folder.name, reasons[folder])
    if all(reasons.values()):
        raise InputError(f"No run in {path} can take a score.")
    return [folder for folder in folders if not reasons[folder]]


def _why_not(run: Run) -> str:
    if why := why_foreign(run) or why_unfinished(run, may_diverge=True):
        return why
    return "" if run.final_scores else "it has no weights to score"
