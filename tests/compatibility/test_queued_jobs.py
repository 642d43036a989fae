"""Release 0.1.0 pickled queued-jobs.pickle: two Slurm tasks with relative paths.

They are the run `stopped` of format-1/suite.toml, and the run below added to that suite.
"""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pacrobust as pr
from pacrobust.config.suite import load_suite
from pacrobust.executors.serialization import unpack
from tests.small import same_weights

QUEUED = Path(__file__).with_name("queued-jobs.pickle")
ADDED = """
[runs.widest]
method = { name = "at-pr", attack = { candidates = 2, steps = [1, 2], descent_steps = 2 } }
"""
NODE = """
import pickle, sys
tasks = pickle.load(sys.stdin.buffer)
assert "torch" not in sys.modules, "a job must handle signals before the slow import of torch"
for task in tasks:
    task()
"""


@pytest.fixture
def suite(tmp_path):
    path = shutil.copytree(QUEUED.with_name("format-1"), tmp_path / "queued") / "suite.toml"
    path.write_text(path.read_text() + ADDED)
    return path


def test_options_added_since_take_their_defaults(suite):
    jobs = [unpack(task.packed) for task in pickle.loads(QUEUED.read_bytes())]
    runs = load_suite(suite, data=suite.parent, only=["stopped", "widest"]).runs
    assert [job.config for job in jobs] == [run.config for run in runs]


def test_a_requeued_and_a_waiting_job_end_as_if_started_today(suite, tmp_path):
    queued, today = suite.parent, shutil.copytree(suite.parent, tmp_path / "today")
    subprocess.run([sys.executable, "-c", NODE], input=QUEUED.read_bytes(), cwd=queued, check=True)
    pr.bench(suite, out=today, only=["stopped", "widest"], device="cpu", progress=False)
    for name in ("stopped", "widest"):
        assert pr.load(queued)[name, 0].status == "finished"
        assert same_weights(queued / f"{name}-seed0", today / f"{name}-seed0")
