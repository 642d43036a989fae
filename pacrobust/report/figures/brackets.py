"""Each run's bracket, from verified to unbroken accuracy."""

import functools
from collections.abc import Iterator
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pacrobust.report.brackets import Bracket, BracketBoard, bracket_boards
from pacrobust.report.figures.canvas import GREY, PAGE, Key, Plot, label, line_style, panels
from pacrobust.report.study import Study

_NAME_WIDTH = 32
_BAR: dict[str, Any] = {"linewidth": 7, "solid_capstyle": "butt"}
_UNKNOWN: dict[str, Any] = _BAR | {"alpha": 0.3}
_CLEAN: dict[str, Any] = {"marker": "o", "linestyle": "", "color": "black", "mfc": "white"}
_SEED: dict[str, Any] = {"marker": "|", "linestyle": "", "color": "black", "mew": 0.5, "ms": 7}


def plots(study: Study) -> Iterator[Plot]:
    """Yield a figure for each board."""
    for board in bracket_boards(study):
        brackets = board.in_order
        names = [_name(board, each) for each in brackets]
        lines = 1 + max(name.count("\n") for name in names)
        ends = f" Verified by {brackets[0].verifiers}." * (not board.is_mixed)
        ends += f" Attacked by {brackets[0].attacks}." * _same_attacks(board)
        seeded = any(len(each.pool.runs) > 1 for each in brackets)
        yield Plot(
            name="brackets",
            caption="Verified ≤ true ≤ unbroken. On these images, true robust accuracy lies within "
            "the light part of each bar.",
            conditions=f"{board.caption}.{ends}{' Bars are means over seeds.' * seeded}",
            size=(PAGE, 0.55 + (0.07 + 0.13 * lines) * len(brackets)),
            draw=functools.partial(_draw, board, names),
        )


def _same_attacks(board: BracketBoard) -> bool:
    return len({each.attacks for each in board.brackets}) == 1


def _name(board: BracketBoard, bracket: Bracket) -> str:
    """Name beside each bar what the footer cannot name for all."""
    lines = [f"{bracket.name}, {bracket.pool.weights}"]
    lines += [f"verified by {bracket.verifiers}"] * board.is_mixed
    lines += [f"attacked by {bracket.attacks}"] * (not _same_attacks(board))
    return "\n".join(label(line, _NAME_WIDTH) for line in lines)


def _draw(board: BracketBoard, names: list[str], figure: Figure) -> Iterator[Key]:
    (axes,) = panels(figure)
    yield Key("verified", _BAR | {"color": GREY})
    yield Key("unknown, up to unbroken", _UNKNOWN | {"color": GREY})
    yield Key("clean", _CLEAN)
    for row, bracket in enumerate(board.in_order):
        yield from _bar(axes, row, bracket)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0, 101), ylim=(len(names) - 0.5, -0.5), axisbelow=True)
    axes.tick_params("y", length=0)
    axes.xaxis.set_major_locator(ticker.MultipleLocator(10))
    axes.grid(axis="x", color="#E5E5E5", linewidth=0.5)
    axes.set_xlabel(f"accuracy at {board.conditions.threat} (%)")


def _bar(axes: Axes, row: int, bracket: Bracket) -> Iterator[Key]:
    color = line_style(bracket.pool.series.index)["color"]
    low, high = 100 * bracket.verified.mean(), 100 * bracket.unbroken.mean()
    axes.plot([0, low], [row, row], color=color, **_BAR)
    axes.plot([low, high], [row, row], color=color, **_UNKNOWN)
    axes.plot(100 * bracket.clean.mean(), row, markersize=4, **_CLEAN)
    place = axes.get_yaxis_transform()
    axes.text(1.01, row, f"{low:.1f} to {high:.1f}", transform=place, va="center", fontsize=7)
    if len(seeds := bracket.verified.mean(axis=1)) > 1:
        axes.plot(100 * seeds, [row] * len(seeds), **_SEED)
        yield Key("a seed's verified", _SEED)
