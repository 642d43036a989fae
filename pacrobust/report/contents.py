"""What the sections say about some runs: their findings, and the tables by name."""

import attrs

from pacrobust.errors import InputError, suggest
from pacrobust.report import formats, opening, transfer
from pacrobust.report.boards import main_board
from pacrobust.report.section import Listing
from pacrobust.report.sections import SECTIONS, record
from pacrobust.report.study import Study
from pacrobust.report.table import Table

WARNINGS = "Before you quote a figure"
_TERMINAL_ROWS = 40


def leaderboard(study: Study) -> Table | None:
    """Return the leaderboard that the report opens with."""
    board, found = main_board(study), listings()["leaderboard"].tables(study)
    return next(
        (table for table in found if board and table.conditions == board.caption.text), None
    )


def warnings(study: Study) -> list[str]:
    """Return the runs' warnings, notes and changes of settings."""
    return [*record.warnings(study), *transfer.warnings(study)]


def listings() -> dict[str, Listing]:
    """Return all that `export --table` can name."""
    return {each.name: each for section in SECTIONS for each in section.listings}


def tables(study: Study, names: list[str]) -> dict[str, list[Table]]:
    """Return the named tables; without names, all on the page that have rows."""
    known = listings()
    for name in names:
        if name not in known:
            raise InputError(f"There is no table '{name}'. {suggest(name, known)}")
    chosen = names or [name for name, each in known.items() if each.reach != "raw"]
    found = {name: parts for name in chosen if (parts := known[name].tables(study))}
    if empty := [name for name in names if name not in found]:
        raise InputError(
            f"These runs have nothing for the table '{empty[0]}' yet. They have: "
            f"{', '.join(tables(study, []))}. `pacrobust status` shows their progress."
        )
    return found


def main_table(study: Study) -> str:
    """Name the table for a format that holds one: the leaderboard, or else the certificates."""
    names = ("leaderboard", "certificates")
    return next((name for name in names if listings()[name].tables(study)), names[0])


def for_terminal(study: Study) -> str:
    """Return the opening, each section's findings and headline tables, and last the warnings."""
    first = leaderboard(study)
    blocks = [
        _bullets("", opening.sentences(study)),
        _text(first, "leaderboard") if first else "",
    ]
    for section in SECTIONS:
        blocks.append(_bullets(section.question, list(section.answer(study))))
        for listing in (each for each in section.listings if each.reach == "headline"):
            blocks += [_text(t, listing.name) for t in listing.tables(study) if t is not first]
    return "\n\n".join(filter(None, [*blocks, _bullets(WARNINGS, warnings(study))]))


def _bullets(heading: str, paragraphs: list[str]) -> str:
    lines = [formats.wrap(paragraph, first="- ", rest="  ") for paragraph in paragraphs]
    return "\n".join(filter(None, [heading, *lines])) if lines else ""


def _text(table: Table, name: str) -> str:
    text = formats.to_text(attrs.evolve(table, rows=table.rows[:_TERMINAL_ROWS]))
    more = len(table.rows[_TERMINAL_ROWS:])
    return f"{text}\n{more} more rows: pacrobust export --table {name}" if more else text
