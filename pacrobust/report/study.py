"""The runs of a report, with the seeds of each name pooled."""

import functools
import json
from collections.abc import Callable, Container, Iterable
from typing import TypeVar

import attrs
import numpy as np

from pacrobust.errors import InputError
from pacrobust.report import reading
from pacrobust.report.reading import Floats
from pacrobust.results.loading import Found, recipe
from pacrobust.results.run import Run
from pacrobust.results.score import Score

T = TypeVar("T")


@attrs.frozen(eq=False, slots=False)
class Series:
    """The seeds of one recipe, as trained or with their weights averaged.

    Attributes:
        name: What tables and legends call it.
        runs: Its seeds.
        index: Its place in the report, which fixes its colour in every figure.
        averaged: Whether it stands for the average of the weights that `train.ema` keeps.
    """

    name: str
    runs: list[Run]
    index: int = 0
    averaged: bool = False

    @functools.cached_property
    def pooled(self) -> list[Run]:
        """The seeds whose curves are averaged: those furthest on, under the same settings."""
        alike: dict[str, list[Run]] = {}
        for run in self.runs:
            history = reading.column(run.epochs, "settings").tolist()
            key = json.dumps([history, run.epochs.settings, run.probes.settings], sort_keys=True)
            alike.setdefault(key, []).append(run)
        return max(alike.values(), key=lambda runs: (runs[0].epochs.rows, len(runs)))

    @property
    def lead(self) -> Run:
        """The seed that stands for the series where only one can."""
        return self.pooled[0]

    @property
    def left_out(self) -> str:
        """Say which seeds are not in `pooled`, or return ""."""
        return self.without(self.pooled)

    def without(self, runs: Container[Run]) -> str:
        """Say which seeds are not among these, or return ""."""
        return "; ".join(
            f"without seed {run.seed}, "
            + ("measured otherwise" if run.status == "finished" else reading.progress(run))
            for run in self.runs
            if run not in runs
        )

    def score(self, run: Run, weights: str) -> Score | None:
        """Return a seed's final score of its "best" or "last" weights."""
        return run.evaluation.get(weights + ("_ema" if self.averaged else ""))

    def best_epoch(self, run: Run) -> int | None:
        """Return the epoch that validation chose for a seed."""
        return run.best_epochs.get("best_ema" if self.averaged else "best")

    def curves(self, name: str) -> Floats:
        """Return a score of the epochs, with a row for each seed in `pooled`."""
        prefix = "ema_" if self.averaged else ""
        return np.array([reading.curve(run, prefix + name) for run in self.pooled])


@attrs.frozen(eq=False)
class Study:
    """All that a report is about.

    Attributes:
        series: The pooled runs.
        remarks: What happened while loading: damaged files, copies, renamed runs.
        all_seeds: Whether every seed gets figures of its own, or one seed of each series.
    """

    series: list[Series]
    remarks: list[str] = attrs.Factory(list)
    all_seeds: bool = False
    _derived: dict[object, object] = attrs.field(init=False, factory=dict)

    @classmethod
    def of(cls, runs: Iterable[Run], *, all_seeds: bool = False) -> "Study":
        """Pool runs by name, refusing any that are not distinct seeds of one recipe."""
        by_name: dict[str, list[Run]] = {}
        for run in runs:
            seeds = by_name.setdefault(run.name, [])
            if any(other.seed == run.seed or recipe(other) != recipe(run) for other in seeds):
                raise InputError(
                    f"The runs named '{run.name}' repeat a seed or were trained differently. "
                    "Rename one, or read them with pacrobust.load, which does."
                )
            seeds.append(run)
        series = [each for seeds in by_name.values() for each in variants(seeds)]
        numbered = [attrs.evolve(each, index=i) for i, each in enumerate(series)]
        return cls(numbered, all_seeds=all_seeds)

    @classmethod
    def from_folders(cls, found: Found, *, all_seeds: bool = False) -> "Study":
        """Pool what `scan` found, and keep what it had to say."""
        if not found.runs:
            raise next(iter(found.unreadable.values()))
        remarks = [f"A run is left out. {problem}" for problem in found.unreadable.values()]
        study = cls.of(found.runs.values(), all_seeds=all_seeds)
        return attrs.evolve(study, remarks=remarks + found.remarks)

    @property
    def trained(self) -> list[Series]:
        """The series of raw iterates, which are the ones that are probed."""
        return [each for each in self.series if not each.averaged]

    @property
    def runs(self) -> list[Run]:
        return [run for each in self.trained for run in each.runs]

    @property
    def drawn(self) -> list[Run]:
        """The seeds that get figures of their own."""
        return self.runs if self.all_seeds else [each.lead for each in self.trained]

    def derived(self, compute: Callable[["Study"], T]) -> T:
        """Return `compute(self)`, computed once for all the tables and figures that need it."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        return self._derived[compute]  # type: ignore[return-value]


def variants(seeds: list[Run]) -> list[Series]:
    """Return these seeds' series, followed by that of their averaged weights if they have any."""
    name = seeds[0].name
    averaged = any(
        key.startswith("ema_") or key.endswith("_ema")
        for run in seeds
        for key in (*run.epochs, *run.evaluation)
    )
    return [Series(name, seeds)] + [Series(f"{name} (averaged)", seeds, averaged=True)] * averaged
