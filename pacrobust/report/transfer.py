"""Transfer matrices: the runs' stored rows, put together and pooled over seeds."""

import functools
import json
from collections.abc import Iterator

import attrs
import numpy as np

from pacrobust.report import reading, significance
from pacrobust.report.study import Series, Study
from pacrobust.results.outcomes import Flags
from pacrobust.results.run import Run
from pacrobust.results.score import Score, describe_threat
from pacrobust.results.transfer import TransferOutcome


@attrs.frozen(eq=False, slots=False)
class TransferRow:
    """One seed's row."""

    run: Run
    score: Score
    row: TransferOutcome

    @functools.cached_property
    def accuracies(self) -> dict[str, float]:
        """Its accuracy on each source's points, by the source's fingerprint."""
        return {source: float(flags.mean()) for source, flags in self.row.by_source.items()}

    @property
    def white_box(self) -> tuple[str, Flags] | None:
        """Its own figure under this threat: that of its final attacks, or else the diagonal."""
        for score in self.score.by_threat.values():
            if (score.norm, score.radius) == (self.row.norm, self.row.radius) and score.attacks:
                return "its final attacks", score.robust
        own = self.row.by_source.get(self.row.fingerprint)
        return None if own is None else ("its own examples", own)


@attrs.frozen(eq=False, slots=False)
class PooledTransfer:
    """Series that met each other's points on the same test images, with one attack and threat."""

    targets: dict[Series, list[TransferRow]]
    conditions: str

    def cell(self, source: Series, target: Series) -> list[float]:
        """Return each target seed's mean over the source's seeds; on the diagonal, white-box."""
        if source is target:
            return self._means(target, [[each] for each in self.targets[target]])
        return self._means(target, [self.targets[source]] * len(self.targets[target]))

    def other_seeds(self, series: Series) -> list[float]:
        """Return each seed's mean on the points of the series' other seeds."""
        seeds = self.targets[series]
        return self._means(series, [[s for s in seeds if s is not each] for each in seeds])

    def _means(self, target: Series, sources: list[list[TransferRow]]) -> list[float]:
        """A mean is NaN until the seed has met all of its sources."""
        means = []
        for seed, others in zip(self.targets[target], sources, strict=True):
            found = [seed.accuracies.get(each.row.fingerprint, np.nan) for each in others]
            means.append(sum(found) / len(found) if found else np.nan)
        return means


def matrices(study: Study) -> list[PooledTransfer]:
    """Return every matrix that these runs hold."""
    return study.derived(_matrices)


def warnings(study: Study) -> list[str]:
    """Name the runs that a transferred attack hurts more than their own white-box attack."""
    return study.derived(_warnings)


def _matrices(study: Study) -> list[PooledTransfer]:
    found: dict[object, dict[Series, list[TransferRow]]] = {}
    for series in study.series:
        for target in _targets(series):
            images = reading.lookup(target.run.provenance, "fingerprints.test")
            found.setdefault((images, target.row.setting), {}).setdefault(series, []).append(target)
    return [
        PooledTransfer(each, _conditions(next(iter(each.values()))[0])) for each in found.values()
    ]


def _targets(series: Series) -> Iterator[TransferRow]:
    for run in series.runs:
        for weights in ("best", "last"):
            score = series.score(run, weights)
            # Where `best` is the last epoch, one score holds the rows of both.
            for row in score.transfer.values() if score else ():
                if score and row.weights.removesuffix("_ema") == weights:
                    yield TransferRow(run, score, row)


def _conditions(target: TransferRow) -> str:
    row, dataset = target.row, reading.name_in(target.run.config.get("dataset"))
    return (
        f"{dataset}, {describe_threat(row.norm, row.radius)}, "
        f"{reading.attack_label(json.loads(row.attack))}, {row.correct.shape[1]} test images, "
        f"{row.weights} weights"
    )


def _warnings(study: Study) -> list[str]:
    rows = [
        (series, target, figure)
        for matrix in matrices(study)
        for series, seeds in matrix.targets.items()
        for target in seeds
        if (figure := target.white_box)
    ]
    pairs, found = sum(len(target.accuracies) - 1 for _, target, _ in rows), []
    for series, target, (attacks, own) in rows:
        row = target.row
        others = [each for each in target.accuracies if each != row.fingerprint]
        source = min(others, key=target.accuracies.__getitem__, default=None)
        if source is None or target.accuracies[source] >= own.mean():
            continue
        # The strongest source was chosen from many, so Bonferroni's correction counts them all.
        lead = significance.compare(own[None], row.by_source[source][None])
        if lead.p_images * pairs < significance.LEVEL:
            found.append(
                f"{series.name}, seed {target.run.seed}: at {row.weights} and "
                f"{describe_threat(row.norm, row.radius)}, examples from "
                f"{json.loads(row.sources)[source]} leave {target.accuracies[source]:.1%}, and "
                f"{attacks} {own.mean():.1%}. That figure is too high: the attack is weak or the "
                "gradients are masked. Add the attack `transfer` with that source to "
                "evaluate.attacks, so that it counts."
            )
    return list(dict.fromkeys(found))
