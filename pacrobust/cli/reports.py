"""`pacrobust report`, `pacrobust export` and `pacrobust status`."""

import enum
import functools
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from pacrobust.cli.failures import explained
from pacrobust.errors import InputError

commands = typer.Typer()

Folders = Annotated[
    list[Path], typer.Argument(metavar="DIR...", help="Folders with results in or below them.")
]


class Format(enum.StrEnum):
    """What `export` writes."""

    CSV = "csv"
    JSON = "json"
    MARKDOWN = "markdown"
    LATEX = "latex"


@commands.command()
@explained
def report(
    folders: Folders,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Output folder. Default: DIR, or ./report for several."),
    ] = None,
    all_seeds: Annotated[
        bool, typer.Option("--all-seeds", help="Draw the per-run figures for every seed.")
    ] = False,
) -> None:
    """Print the main tables, and write report.html and the figures. It works during a run."""
    from rich.console import Console
    from rich.progress import track

    from pacrobust.report import contents
    from pacrobust.report.study import Study
    from pacrobust.report.writing import write_report
    from pacrobust.results.loading import scan

    study = Study.from_folders(scan(folders), all_seeds=all_seeds)
    console = Console(stderr=True)
    progress = functools.partial(
        track, description="figures", console=console, disable=not console.is_terminal
    )
    page = write_report(study, (out or _default_out(folders)).expanduser(), progress)
    # The files come first, so that a closed pipe cannot cost them.
    print(contents.for_terminal(study))
    print(f"\nWrote {page}, and each figure as PNG and PDF in {page.parent / 'figures'}.")


@commands.command()
@explained
def export(
    folders: Folders,
    format_: Annotated[
        Format, typer.Option("--format", help="The output format.")
    ] = Format.MARKDOWN,
    table: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A table: leaderboard, paired, before-drops, epochs… An unknown name lists "
            "them. Default: all in the report; for CSV, leaderboard, or else certificates.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")
    ] = None,
) -> None:
    """Write tables as CSV, JSON, Markdown or LaTeX."""
    from pacrobust.report import contents, formats, latex
    from pacrobust.report.study import Study
    from pacrobust.report.writing import make_folder
    from pacrobust.results.atomic import write_bytes
    from pacrobust.results.loading import scan

    names = list(dict.fromkeys(table or []))
    if format_ is Format.CSV and len(names) > 1:
        raise InputError("A CSV file holds one table. Give --table once, or use another --format.")
    if out and (out.is_dir() or out.suffix in (".h5", ".pt", ".safetensors")):
        raise InputError(f"--out names {out}. Give it a file for the tables, such as tables.tex.")
    study = Study.from_folders(scan(folders))
    for remark in study.remarks:
        print(formats.wrap(remark), file=sys.stderr)
    if format_ is Format.CSV and not names:
        names = [contents.main_table(study)]
    write = {
        Format.CSV: formats.to_csv,
        Format.JSON: formats.to_json,
        Format.MARKDOWN: formats.to_markdown,
        Format.LATEX: latex.to_latex,
    }[format_]
    text = write(contents.tables(study, names))
    if out is None:
        sys.stdout.write(text)
    else:
        write_bytes(make_folder(out.expanduser().parent) / out.name, text.encode())


@commands.command()
@explained
def status(folders: Folders) -> None:
    """Show the progress of every run, while it runs."""
    from pacrobust.report.formats import to_text
    from pacrobust.report.status import job_cells, status_table
    from pacrobust.results.jobs import survey

    found, activities = survey(folders)
    print(to_text(status_table(found, time.time(), job_cells(activities))))


def _default_out(folders: list[Path]) -> Path:
    """Keep a report on several folders from replacing that of one of them."""
    first = folders[0].expanduser()
    return Path("report") if folders[1:] else first.parent if first.is_file() else first
