"""The runs' accuracy under corruptions, sorted into the sets that may be compared."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from pacrobust.report import reading
from pacrobust.report.conditions import Conditions, canonical
from pacrobust.report.entrants import WEIGHTS
from pacrobust.report.study import Series, Study
from pacrobust.results.corruption import CorruptionOutcome
from pacrobust.results.outcomes import Outcome, Share
from pacrobust.results.run import Run
from pacrobust.results.score import Score


@attrs.frozen(eq=False)
class Corrupted:
    """One series' weights under one corruption, with an item in each list for each seed."""

    series: Series
    weights: str
    runs: list[Run] = attrs.Factory(list)
    clean: list[Outcome] = attrs.Factory(list)
    seeds: list[CorruptionOutcome] = attrs.Factory(list)

    def accuracy(self, severity: int | None = None) -> Share:
        """Return the mean over seeds, with its interval over the images, which they share."""
        return Share.of(np.mean([each.by_image(None, severity) for each in self.seeds], axis=0))

    @property
    def caveats(self) -> list[str]:
        """What makes it less than a like-for-like result."""
        others = [str(run.seed) for run in self.series.runs if run not in self.runs]
        without = f"without seed {', '.join(others)}, not scored like this" if others else ""
        diverged = [
            f"seed {r.seed} {reading.progress(r)}" for r in self.runs if r.status == "diverged"
        ]
        return [reading.outside_data(self.runs[0]), without, *diverged]


@attrs.frozen(eq=False)
class CorruptionBoard:
    """Entries with the same training data, corruption, options and images."""

    caption: str
    entries: list[Corrupted]

    @property
    def layout(self) -> CorruptionOutcome:
        """An outcome whose distortions and images are those of all."""
        return self.entries[0].seeds[0]

    @property
    def severities(self) -> list[int]:
        """Those that the mean has."""
        return sorted(set(self.layout.severities[self.layout.in_mean].tolist()) - {0})

    @property
    def weights(self) -> str:
        """The weights that are drawn: "best", unless more entries have "last"."""
        return max(WEIGHTS, key=lambda w: sum(each.weights == w for each in self.entries))


def comparisons(study: Study) -> list[CorruptionBoard]:
    """Return every set of comparable entries. The threat that a run trained on plays no part."""
    return study.derived(_comparisons)


def _comparisons(study: Study) -> list[CorruptionBoard]:
    sets: dict[tuple[object, object], dict[tuple[Series, str], Corrupted]] = {}
    captions: dict[object, str] = {}
    for series, weights, run, score in _scores(study):
        data = Conditions.of_data(run)
        for label, outcome in score.corruptions.items():
            task = _task(outcome)
            key: tuple[object, object] = (
                task,
                (data.dataset, data.fingerprints[:2], data.train_size),
            )
            if run.is_imported:  # its training data is unknown, so it joins the largest set
                alike = [other for other in sets if other[0] == task]
                key = max(alike, key=lambda other: len(sets[other]), default=key)
            captions.setdefault(key, _caption(data, label, outcome))
            entry = sets.setdefault(key, {}).setdefault(
                (series, weights), Corrupted(series, weights)
            )
            entry.runs.append(run)
            entry.clean.append(score.clean)
            entry.seeds.append(outcome)
    texts, members = list(captions.values()), [list(each.values()) for each in sets.values()]
    return [
        CorruptionBoard(text + (_distinction(entries[0]) if texts.count(text) > 1 else ""), entries)
        for text, entries in zip(texts, members, strict=True)
    ]


def _scores(study: Study) -> Iterator[tuple[Series, str, Run, Score]]:
    for series in sorted(study.series, key=lambda each: each.runs[0].is_imported):
        for weights, run in itertools.product(WEIGHTS, series.runs):
            if score := series.score(run, weights):
                yield series, weights, run, score


def _task(outcome: CorruptionOutcome) -> object:
    layout = (outcome.types, outcome.severities.tobytes(), outcome.in_mean.tobytes())
    return canonical(outcome.corruption), layout, outcome.fingerprint


def _caption(data: Conditions, label: str, outcome: CorruptionOutcome) -> str:
    distortions = reading.counted(int(outcome.in_mean.sum()), "distortion")
    sample = f"{distortions} of {len(outcome.labels)} images"
    return f"{data.dataset}, corruption {label}, {sample}{data.trained}"


def _distinction(entry: Corrupted) -> str:
    train, validation, _ = Conditions.of_data(entry.runs[0]).fingerprints
    outcome = entry.seeds[0]
    data = f"training data {train}, validation data {validation}"
    return f" (images {outcome.fingerprint}, {data}, options {outcome.corruption})"
