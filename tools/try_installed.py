"""Use an installed pacrobust as a new user would, from the current folder.

It runs quickstart, installs pacrobust-sam, trains it by a one-line change, and writes the report.
"""

import subprocess
import sys
from pathlib import Path

import pacrobust as pr

CHECKOUT = Path(__file__).resolve().parents[1]


def run(module: str, *arguments: str) -> str:
    """Run a module of this Python, and return what it printed."""
    command = [sys.executable, "-m", module, *arguments]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    print(output, flush=True)
    return output


def loss_gap(results: pr.Run) -> float:
    """Return the last train-test gap in robust loss."""
    return float(results.epochs["test_robust_loss"][-1] - results.epochs["train_robust_loss"][-1])


assert not Path(pr.__file__).is_relative_to(CHECKOUT / "pacrobust"), "this is the checkout"
run("pip", "uninstall", "--quiet", "--yes", "pacrobust-sam")
run("pacrobust", "bench", "--suite", "quickstart")
at, awp = (pr.load("runs/quickstart")[name, 0] for name in ("pgd-at", "awp"))
assert loss_gap(awp) < loss_gap(at)
assert awp.probes["eigenvalues"][-1, 0] < at.probes["eigenvalues"][-1, 0]

assert "pacrobust-sam" not in run("pacrobust", "list", "method")
run("pip", "install", "--quiet", str(CHECKOUT / "plugins" / "pacrobust-sam"))
assert "pacrobust-sam" in run("pacrobust", "list", "method")
Path("quickstart.toml").write_text('extends = "quickstart"\nruns.sam.method = "sam"\n')
run("pacrobust", "bench", "--suite", "quickstart.toml")
assert pr.load("runs/quickstart")["sam", 0].probes["converged"][-1].all()
run("pacrobust", "report", "runs/quickstart")
assert list(Path("runs").rglob("report.html"))
