"""What the sections say about some runs: the answer, and the tables by name."""

import attrs

from pacrobust.errors import InputError, suggest
from pacrobust.report import formats
from pacrobust.report.section import Listing
from pacrobust.report.sections import SECTIONS
from pacrobust.report.study import Study
from pacrobust.report.table import Table

_TERMINAL_ROWS = 40


def answer(study: Study) -> dict[str, list[str]]:
    """Return the paragraphs that open the report, by the question that they answer."""
    found = {section.question: list(section.answer(study)) for section in SECTIONS}
    return {question: paragraphs for question, paragraphs in found.items() if paragraphs}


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
    """Return the answer and the headline tables as plain text."""
    blocks = [
        "\n".join([question, *(formats.wrap(p, first="- ", rest="  ") for p in paragraphs)])
        for question, paragraphs in answer(study).items()
    ]
    for name, listing in listings().items():
        for table in listing.tables(study) if listing.reach == "headline" else ():
            text = formats.to_text(attrs.evolve(table, rows=table.rows[:_TERMINAL_ROWS]))
            if more := len(table.rows[_TERMINAL_ROWS:]):
                text += f"\n{more} more rows: pacrobust export --table {name}"
            blocks.append(text)
    return "\n\n".join(blocks)
