"""The files of `pacrobust probe --out`."""

import os
from pathlib import Path

from pacrobust.curvature.layers import LayeredProbe
from pacrobust.errors import InputError
from pacrobust.report.figures.canvas import render
from pacrobust.report.figures.check import check_plot
from pacrobust.report.figures.density import density_plot
from pacrobust.report.writing import make_folder
from pacrobust.results.atomic import write_bytes

_DOCUMENT = "probe.json"


def claim(folder: Path) -> None:
    """Make the folder before the work begins. An earlier probe's files are never replaced."""
    if (folder / _DOCUMENT).exists():
        raise InputError(f"{folder} holds an earlier probe. Use another --out, or delete it.")
    make_folder(folder)
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to {folder}: permission denied. Use another --out.")


def save_probe(folder: Path, probe: LayeredProbe, document: str, conditions: str) -> list[Path]:
    """Write the JSON document, and each figure as PNG and PDF. Return the paths."""
    written = [folder / _DOCUMENT]
    write_bytes(written[0], f"{document}\n".encode())
    plots = []
    if probe.density:
        plots.append(density_plot(probe.density, name="density", conditions=conditions))
    if probe.check and probe.check.orders:
        plots.append(check_plot(probe.check, name="check", conditions=conditions))
    for plot in plots:
        for suffix, content in render(plot).items():
            written.append(folder / f"{plot.name}.{suffix}")
            write_bytes(written[-1], content)
    return written
