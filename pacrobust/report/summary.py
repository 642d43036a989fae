"""The table at the end of a suite: how robust each run is, how much it overfits, and why."""

import math
from collections.abc import Iterable

import attrs
import numpy as np
from tabulate import tabulate

from pacrobust.results.run import Run
from pacrobust.results.score import Score, describe_threat

MISSING = "–"
_HEADERS = ["run", "seed", "clean", "best", "at", "last", "gap", "loss gap", "λ₁", "Σλσ²", "−Σlnσ²"]
_LEGEND = (
    "clean: accuracy of the last weights. best, last: robust accuracy, with `best` chosen on\n"
    "validation images at epoch `at`. gap: best − last. All are in percent. loss gap: robust loss\n"
    "on test images minus that on training images, at the end. λ₁ and the two bound terms, which\n"
    "are not a bound, come from the last probe."
)


@attrs.frozen
class _Row:
    caption: str
    cells: list[str]
    remarks: list[str]


def summarize(runs: Iterable[Run]) -> str:
    """Return one table for each set of runs whose figures can be compared."""
    groups: dict[tuple[str, object], list[_Row]] = {}
    for run in runs:
        for suffix in ("", "_ema") if "last_ema" in run.evaluation else ("",):
            row = _row(run, suffix)
            groups.setdefault((row.caption, run.provenance["fingerprints"]["test"]), []).append(row)
    parts = []
    for (caption, _), rows in groups.items():
        align = ["left"] + ["right"] * (len(_HEADERS) - 1)
        table = tabulate([r.cells for r in rows], _HEADERS, disable_numparse=True, colalign=align)
        parts.append("\n".join([caption, table, *(text for r in rows for text in r.remarks)]))
    return "\n\n".join([*parts, _LEGEND])


def _row(run: Run, suffix: str) -> _Row:
    name = run.name + (" (averaged)" if suffix else "")
    last, best = (run.evaluation.get(weights + suffix) for weights in ("last", "best"))
    remarks = [] if run.status == "finished" else [f"{run.status} after {run.epochs.rows} epochs."]
    remarks += [note.text for note in run.notes]
    remarks += dict.fromkeys(w for score in (best, last) if score for w in score.warnings)
    cells = [
        name,
        str(run.seed),
        _number(100 * last.clean_accuracy if last else math.nan, ".1f"),
        _number(_robust(best), ".1f"),
        str(run.best_epochs.get("best" + suffix, MISSING)),
        _number(_robust(last), ".1f"),
        _number(_robust(best) - _robust(last), ".1f"),
        _number(_loss_gap(run, "ema_" if suffix else ""), ".2f"),
        *([MISSING] * 3 if suffix else _probe_cells(run, remarks)),
    ]
    return _Row(_caption(run, last), cells, [f"{name}, seed {run.seed}: {r}" for r in remarks])


def _caption(run: Run, score: Score | None) -> str:
    text = f"{run.config['dataset']['name']}, {describe_threat(**run.config['threat'])}"
    if score is None:
        return f"{text}, not yet scored"
    attacks = " and ".join(score.attacks) or "no attack"
    worst = "worst case of " if len(score.attacks) > 1 else ""
    text += f", {worst}{attacks}, {len(score.clean.labels)} test images"
    return text + (f", top {run.probes['modes'][-1]} modes" if run.probes.rows else "")


def _robust(score: Score | None) -> float:
    return 100 * score.robust_accuracy if score and score.attacks else math.nan


def _loss_gap(run: Run, prefix: str) -> float:
    if f"{prefix}test_robust_loss" not in run.epochs:
        return math.nan
    test, train = (run.epochs[f"{prefix}{split}_robust_loss"][-1] for split in ("test", "train"))
    return float(test - train)


def _probe_cells(run: Run, remarks: list[str]) -> list[str]:
    """Return λ₁ and the bound terms; where one is missing, add the reason to `remarks`."""
    if not run.probes.rows:
        return [MISSING] * 3
    probe = {name: column[-1] for name, column in run.probes.items()}
    modes = probe["modes"]
    if probe["step"] != run.epochs["step"][-1]:
        remarks.append(f"the last probe is from epoch {probe['epoch']}.")
    top = _number(probe["eigenvalues"][0] if probe["converged"][0] else math.nan, ".3g")
    if unconverged := int(np.sum(~probe["converged"][:modes])):
        remarks.append(
            f"{unconverged} of {modes} modes did not converge. Give the estimator more products."
        )
        return [top, MISSING, MISSING]
    # Under a rate that keeps falling, SGD is never near the stationary state of its present rate.
    prefix = "" if run.config["train"]["schedule"] == "step" else "transient_"
    if np.isnan(probe["variance"][0]):
        return [top, MISSING, MISSING]
    if left_out := probe[f"{prefix}left_out"]:
        remarks.append(f"{left_out} of {modes} modes are unstable or have no noise, so no sums.")
        return [top, MISSING, MISSING]
    return [top, f"{probe[f'{prefix}trace_term']:.3g}", f"{probe[f'{prefix}entropy_term']:.1f}"]


def _number(value: float, spec: str) -> str:
    return MISSING if math.isnan(value) else format(value, spec)
