"""The few boards and runs that figures show when there are too many."""

from collections.abc import Container

from pacrobust.report.boards import Board, Standing, boards
from pacrobust.report.figures.canvas import PALETTE
from pacrobust.report.study import Study


def largest_first(study: Study) -> list[Board]:
    """Return the boards, from the one that the report opens with."""
    return sorted(boards(study), key=lambda board: board.size, reverse=True)


def entries(board: Board, among: Container[Standing]) -> tuple[list[Standing], str]:
    """Return the most robust entries in the board's order, and words that say if any is left."""
    ranked = [entry for entry in board.ranked(board.weights) if entry in among]
    kept = ranked[: len(PALETTE)]
    which = f"; the {len(kept)} most robust of {len(ranked)} runs" if ranked != kept else ""
    return [entry for entry in board.entries if entry in kept], which
