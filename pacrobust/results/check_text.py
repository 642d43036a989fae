"""The posterior check in words and tables."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from tabulate import tabulate

if TYPE_CHECKING:
    from pacrobust.results.check import Comparison, OrderCheck, PosteriorCheck, Rise

ORDERS = {"independent": "independent batches", "reshuffled": "reshuffled epochs"}
STAGES = {
    "paper": "the paper's σ²",
    "sample": "+ λ on fresh batches",
    "reshuffled": "+ reshuffled epochs",
    "curvature": "+ λ drifts",
    "noise": "+ γ drifts",
    "vectors": "+ the eigenvectors turn",
    "own_gradient": "+ the step's own gradient",
    "fresh_noise": "+ noise that never cancels",
}

_POSTERIORS = {"modes": "the top modes", "whole": "all directions"}
_WIDTH = 100


def describe(check: "PosteriorCheck") -> str:
    """Return the whole check, with its verdict first."""
    blocks = [_fill(_verdict(check))]
    for name, order in check.orders.items():
        blocks.append(f"{_fill(_title(name, order))}\n{_variances(order)}")
        blocks += _explanation(order)
    if check.rises:
        blocks.append(_rises(check.rises))
    return "\n\n".join([*blocks, *map(_fill, check.notes)])


def _verdict(check: "PosteriorCheck") -> str:
    title = f"Posterior check at the rate {check.lr:.4g}:"
    cells = [each for order in check.orders.values() for each in order.comparisons]
    judged = sum(int(np.isfinite(each.low).sum()) for each in cells)
    if not judged:
        return f"{title} no variance could be compared."
    apart = sum(int(each.disagrees.sum()) for each in cells)
    ratios = np.concatenate([each.ratio[np.isfinite(each.low)] for each in cells])
    found = (
        f"real SGD DISAGREES with the theory in {apart} of {judged} comparisons (*)."
        if apart
        else f"none of {judged} comparisons tells real SGD from the theory."
    )
    if wide := sum(int((each.high > 10 * each.low).sum()) for each in cells):
        found += f" {wide} of the intervals span more than a factor of 10, and so say little."
    return (
        f"{title} {found} The measured variance is {_span(ratios)} times the predicted one. "
        f"All intervals hold at once with {100 * check.confidence:g}%, and include the errors of λ "
        "and γ, which the predictions take from fresh batches."
    )


def _title(name: str, order: "OrderCheck") -> str:
    title = f"{ORDERS[name].capitalize()}: {order.steps:,} steps after {order.burn_in:,} to settle"
    if order.drop:
        title += f", and {order.drop.branches} drops to the rate {order.drop.lr:.4g}"
    return f"{title}."


def _variances(order: "OrderCheck") -> str:
    steady, lags = order.steady, order.drop.after if order.drop else ()
    headers = ["mode", "predicted", "measured", "ratio", *(f"drop + {lag} steps" for lag in lags)]
    rows = [
        [
            i + 1,
            _number(steady.predicted[i], ".3g"),
            _number(steady.measured[i], ".3g"),
            *(_ratio(each, i) for each in order.comparisons),
        ]
        for i in range(len(steady.measured))
    ]
    return tabulate(rows, headers, disable_numparse=True)


def _ratio(comparison: "Comparison", mode: int) -> str:
    low, high = comparison.low[mode], comparison.high[mode]
    if np.isnan(low):
        return "too short" if comparison.ratio[mode] > 0 else "none"
    mark = " *" if comparison.disagrees[mode] else ""
    return f"{_short(comparison.ratio[mode])} [{_short(low)}, {_short(high)}]{mark}"


def _explanation(order: "OrderCheck") -> Iterator[str]:
    ratios = np.array(list(order.stage_ratios.values()))
    common = np.isfinite(ratios).all(0)
    if len(ratios) < 2 or not common.any():
        return
    means = np.exp(np.log(ratios[:, common]).mean(1))
    factors = ["", *(f"×{_short(factor)}" for factor in means[1:] / means[:-1])]
    rows = [
        [STAGES[name], _short(means[i]), _span(ratios[i, common]), factors[i]]
        for i, name in enumerate(order.stages)
    ]
    headers = ["predicted from", "ratio", "by mode", "this cause"]
    remark = (
        f"The ratio is the geometric mean over {common.sum()} of {len(common)} modes. These rows "
        "are themselves sampled, and have no intervals. A steady "
        f"drift of the centre is at most {order.trend[common].max():.1%} of a mode's variance."
    )
    if np.isfinite(order.overlap).all():
        remark += f" {order.overlap.mean():.0%} of the eigenvectors stays within the top modes."
    yield f"{tabulate(rows, headers, disable_numparse=True)}\n{_fill(remark)}"


def _rises(rises: Sequence["Rise"]) -> str:
    rows = [
        [
            _POSTERIORS[rise.posterior],
            rise.attack,
            f"{rise.predicted:.3g}",
            f"{rise.measured:.3g} ± {rise.error:.2g}",
            f"{rise.ratio:.2f} ± {rise.error / rise.predicted:.2f}",
        ]
        for rise in rises
    ]
    headers = ["drawn along", "attack", "½Tr(HΣ)", "measured", "ratio"]
    table = tabulate(rows, headers, disable_numparse=True)
    return f"The rise in loss at weights drawn from the posterior, ± a standard error.\n{table}"


def _span(values: NDArray[np.float64]) -> str:
    low, high = _short(values.min()), _short(values.max())
    return low if low == high else f"{low} to {high}"


def _short(value: float) -> str:
    return format(value, ".0f" if 100 <= value < 1e5 else ".2f" if 0.095 <= value < 100 else ".2g")


def _number(value: float, spec: str) -> str:
    return "none" if np.isnan(value) else format(value, spec)


def _fill(text: str) -> str:
    return textwrap.fill(text, _WIDTH)
