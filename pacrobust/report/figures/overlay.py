"""Runs overlaid: the mean over seeds, within the band from the lowest seed to the highest."""

import functools
import math
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from pacrobust.report import modes, reading
from pacrobust.report.boards import main_series
from pacrobust.report.branches import branches
from pacrobust.report.conditions import Conditions, grouped
from pacrobust.report.figures import marks
from pacrobust.report.figures.canvas import PAGE, Key, Plot, batches, line_style, panels
from pacrobust.report.modes import Spectrum
from pacrobust.report.study import Series, Study

_SCORES = {
    "test_robust_accuracy": "(a) test robust accuracy (%)",
    "test_robust_loss": "(b) test robust loss",
    "train_robust_loss": "(c) train robust loss",
}
_VERIFIED = {
    "test_clean_accuracy": "(a) clean (%)",
    "test_robust_accuracy": "(b) empirical robust (%)",
    "test_verified_accuracy": "(c) verified (%)",
}
_TERMS = ("(a) largest curvature λ₁", "(b) Σλσ²", "(c) −Σ ln σ²", "(d) −Σ ln σ², net of the rate")
BAND = " Lines are means over seeds, and bands span the seeds."


def scores(study: Study) -> Iterator[Plot]:
    """Yield the scores after each epoch, for each set of runs that were scored alike."""
    scored = [s for s in study.series if any(np.isfinite(s.curves(n)).any() for n in _SCORES)]
    for conditions, _, members in _groups(scored):
        yield Plot(
            name="scores",
            caption="Robust accuracy and loss after each epoch.",
            conditions=f"{conditions}.{_band(members)}",
            size=(PAGE, 2.1),
            draw=functools.partial(_draw_scores, _SCORES, members, _forks(study, members)),
            opens=not set(members).isdisjoint(main_series(study)),
        )


def verified(study: Study) -> Iterator[Plot]:
    """Yield verified accuracy after each epoch, for each set of runs that were verified alike."""
    sets: dict[str, list[Series]] = {}
    for series in study.series:
        epochs = series.lead.epochs
        for row in np.flatnonzero(np.isfinite(series.curves("test_verified_accuracy")[0]))[-1:]:
            verifier = reading.attack_label(reading.settings_at(epochs, row).get("verifier"))
            sets.setdefault(verifier, []).append(series)
    for verifier, alike in sets.items():
        for conditions, _, members in _groups(alike):
            yield Plot(
                name="verified-by-epoch",
                caption="Clean, empirical robust and verified test accuracy after each epoch, "
                "always at the threat's full radius.",
                conditions=f"{conditions}. Verified by {verifier}.{_band(members)}",
                size=(PAGE, 2.1),
                draw=functools.partial(_draw_verified, members, _forks(study, members)),
            )


def terms(study: Study) -> Iterator[Plot]:
    """Yield the bound terms, summed over as many modes as all of the runs have."""
    probed = [each for each in study.trained if modes.at_epoch_ends(each.lead)]
    for conditions, everyone, members in _groups(probed):
        top = min(p.modes for s in everyone for r in s.pooled for p in modes.spectra(r))
        probes = [p for s in members for r in s.pooled for p in modes.at_epoch_ends(r).values()]
        kinds = {"transient" if probe.transient else "stationary" for probe in probes}
        unlike = dict.fromkeys(reading.difference(probes[0].settings, p.settings) for p in probes)
        others = "; ".join(filter(None, unlike))
        yield Plot(
            name="bound-terms",
            caption="The largest curvature and the two bound terms, which are not a bound. A curve "
            "has a gap where a mode is unstable or unconverged.",
            conditions=f"{conditions}. Top {reading.counted(top, 'mode')}, "
            f"{' or '.join(sorted(kinds))} σ²: {modes.sample_of(probes)}.{_band(members)}"
            + (f" Not all probes are alike; some have {others}." if others else ""),
            size=(PAGE, 3.9),
            draw=functools.partial(_draw_terms, members, top),
        )


def _groups(series: list[Series]) -> Iterator[tuple[str, list[Series], list[Series]]]:
    for caption, members in grouped((Conditions.of_epochs(s.lead), s) for s in series).items():
        for batch in batches(members):
            yield caption.text, members, batch


def _forks(study: Study, members: list[Series]) -> dict[str, int]:
    return {b.series.name: b.fork for b in branches(study) if b.parent in members}


def _band(members: list[Series]) -> str:
    return BAND if any(series.pooled[1:] for series in members) else ""


def legend_key(series: Series, pooled: int = 0) -> Key:
    """Name a series with how many of its seeds are pooled: by default, those in `pooled`."""
    pooled, seeds = pooled or len(series.pooled), len(series.runs)
    count = f"{pooled} of {seeds} seeds" if pooled < seeds else f"{seeds} seeds"
    return Key(series.name + (f" ({count})" if seeds > 1 else ""), line_style(series.index))


def _draw_verified(members: list[Series], forks: dict[str, int], figure: Figure) -> Iterator[Key]:
    yield from _draw_scores(_VERIFIED, members, forks, figure)
    for axes in figure.axes:
        axes.set_ylim(-2, 102)


def _draw_scores(
    titles: dict[str, str], members: list[Series], forks: dict[str, int], figure: Figure
) -> Iterator[Key]:
    """A branch is drawn from its fork, since its parent shows the epochs before."""
    yield from map(legend_key, members)
    for axes, (name, title) in zip(panels(figure, 3), titles.items(), strict=True):
        for place, series in enumerate(members):
            values = series.curves(name) * (100 if name.endswith("accuracy") else 1)
            values[:, : forks.get(series.lead.name, 0)] = np.nan
            line, epochs = line_style(series.index), series.lead.epochs
            mean, kept = values.mean(axis=0), np.isfinite(values).all(axis=0)
            every = max(1, int(kept.sum()) // 5)
            spacing = {"markevery": (place * every // len(members), every), "linewidth": 1.0}
            if marks.scored_line(axes, epochs, mean, **line, **spacing) and len(values) > 1:
                band = np.c_[epochs["epoch"], values.min(axis=0), values.max(axis=0)][kept]
                band = marks.with_gaps(band, epochs["settings"][kept])
                axes.fill_between(*band.T, color=line["color"], alpha=0.18, linewidth=0)
        marks.finish(axes, title, empty="not scored, or the attack gives no robust loss")
        yield from marks.mark_epochs(axes, [series.lead for series in members], "epochs")


def _draw_terms(members: list[Series], top: int, figure: Figure) -> Iterator[Key]:
    grid = panels(figure, 4, 2)
    for series in members:
        yield legend_key(series)
        ends = [modes.at_epoch_ends(run) for run in series.pooled]
        epochs = sorted(ends[0])
        gapped = functools.partial(marks.with_gaps, settings=[ends[0][e].settings for e in epochs])
        points = [modes.alike([seed.get(epoch) for seed in ends]) for epoch in epochs]
        values = gapped(np.array([_terms(probes, top, len(ends)) for probes in points]))
        places, line = gapped(np.array(epochs)), line_style(series.index)
        for axes, seeds in zip(grid, values.T, strict=True):
            marks.mean_line(axes, places, seeds, line)
    for axes, title in zip(grid, _TERMS, strict=True):
        empty = "no sums: see the table's notes" if axes is not grid[0] else "not converged"
        marks.finish(axes, title, log=axes in grid[:2], empty=empty)
        yield from marks.mark_epochs(axes, [series.lead for series in members], "probes")


def _terms(probes: list[Spectrum], top: int, seeds: int) -> list[list[float]]:
    """Return the figures of the four panels for each seed."""
    rows = [
        [probe.curvature[0], sums.trace, sums.entropy, sums.net_entropy]
        for probe in probes
        for sums in [probe.sums(top)]
    ]
    return rows or [[math.nan] * len(_TERMS)] * seeds
