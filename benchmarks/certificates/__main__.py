"""Make each certificate of trials.toml, and show its bound. No test error is shown or used."""

import argparse
import time
import tomllib
from pathlib import Path
from typing import Any

import pacrobust as pr
from benchmarks.certificates import grid
from pacrobust.results.certificate import Certificate, rounded_up

HERE = Path(__file__).parent
DRAWS = 50_000
"""A trial has few draws. Trials are compared by the bound that their risk would give with these."""


def main() -> None:
    """Print a line for each trial."""
    parser = argparse.ArgumentParser("python -m benchmarks.certificates", description=__doc__)
    parser.add_argument("kind", choices=grid.GRIDS)
    parser.add_argument("--first", type=int, default=0, help="Skip the trials before this one.")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/certificate-search"))
    arguments = parser.parse_args()
    for number, trial in list(enumerate(trials(kind := arguments.kind)))[arguments.first :]:
        started = time.process_time()
        found = certificate(kind, trial, arguments.data, arguments.out / f"{kind}-{number}")
        inputs = {"examples": found.examples, "priors": found.priors}
        bound = pr.theory.maurer_bound(found.sampled_risk, found.kl, draws=DRAWS, **inputs).risk
        print(
            f"{number}: risk {found.sampled_risk:.4f}, KL {found.kl:,.0f}, "
            f"bound {rounded_up(found.bound)} ({bound:.4f} at {DRAWS:,} draws), "
            f"{time.process_time() - started:.0f} CPU seconds",
            flush=True,
        )


def trials(kind: str) -> list[dict[str, Any]]:
    """Return each trial's settings. The file gives only what changes from the one before."""
    found: list[dict[str, Any]] = [{}]
    for changes in tomllib.loads((HERE / "trials.toml").read_text())[kind]:
        found.append(found[-1] | changes)
        grid.check(kind, found[-1])
    if len(found) > grid.FINISHED:  # with the suite's own, which has more draws
        raise ValueError(f"J pays for only {grid.FINISHED} certificates.")
    return found[1:]


def certificate(kind: str, trial: dict[str, Any], data: Path | None, out: Path) -> Certificate:
    """Make one trial's certificate, or read it if it is there."""
    overrides = trial | {"certify.priors": grid.priors(kind)}
    runs = pr.bench(
        HERE / "suite.toml", only=[kind], overrides=overrides, data=data, out=out, progress=False
    )
    (found,) = runs[kind, 0].certificates.values()
    return found


if __name__ == "__main__":
    main()
