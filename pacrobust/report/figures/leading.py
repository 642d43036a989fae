"""The few runs that a figure shows when a board has too many."""

from collections.abc import Container

from pacrobust.report.boards import Board, Standing
from pacrobust.report.figures.canvas import PALETTE


def entries(
    board: Board, among: Container[Standing], most: int | None = len(PALETTE)
) -> tuple[list[Standing], str]:
    """Return the most robust entries in the board's order, and words that say if any is left."""
    ranked = [entry for entry in board.ranked(board.weights) if entry in among]
    kept = ranked[:most]
    which = f"; the {len(kept)} most robust of {len(ranked)} runs" if ranked != kept else ""
    return [entry for entry in board.entries if entry in kept], which
