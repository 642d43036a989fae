import os
import runpy
import signal
from pathlib import Path

import filelock
import pytest

import pacrobust as pr
from pacrobust.results import writer
from pacrobust.storage.lock import locked
from tests.small import eventually


def ended(child):
    child.join(300)
    return child.exitcode


@pytest.mark.parametrize(
    ("name", "action"),
    [("SIGINT", "hold"), ("SIGTERM", "hold"), ("SIGHUP", "hold"), ("SIGTERM", "swallow")],
)
def test_a_signal_stops_within_the_epoch_and_says_how_to_resume(rig, name, action):
    rig.set_trap("a", action)
    child = rig.start()
    os.kill(rig.trapped("a"), getattr(signal, name))
    assert ended(child) == 130
    assert "Run the same command" in child.said()
    assert [(r.status, r.epochs.rows) for r in pr.load(rig.out).values()] == [("interrupted", 2)]


def test_a_killed_run_shows_as_killed_and_resumes(rig):
    rig.set_trap("a")
    child = rig.start()
    rig.trapped("a")
    assert "running" in rig.status("a")
    child.kill()
    assert ended(child) == -signal.SIGKILL
    assert "killed" in rig.status("a")
    rig.bench(only="a")
    rig.assert_as_alone("a")
    assert "finished" in rig.status("a")


def test_without_file_locks_a_killed_writers_marker_does_not_block_the_resume(rig, monkeypatch):
    def unsupported(*_, **__):
        raise NotImplementedError

    monkeypatch.setattr(filelock.FileLock, "acquire", unsupported)
    rig.set_trap("a", "die")
    assert ended(rig.start()) == -signal.SIGKILL
    marker = rig.out / "a-seed0/.writer"
    times = marker.stat().st_atime_ns, marker.stat().st_mtime_ns
    marker.write_text("1\nanother-host\n")  # which filelock itself cannot judge
    os.utime(marker, ns=times)
    with locked(marker.parent):
        assert writer.writer_of(marker.parent).alive


@pytest.mark.parametrize("fate", ["finishes", "is killed"])
def test_a_second_command_does_the_other_runs_and_then_waits(rig, fate):
    rig.set_trap("a")
    first = rig.start()
    pid = rig.trapped("a")
    second = rig.start()
    eventually(lambda: "Waiting for it" in second.said())
    assert f"process {pid}" in second.said()
    rig.assert_as_alone("b")
    if fate == "finishes":
        rig.release("a")
    else:
        first.kill()
    assert (ended(first), ended(second)) == (0 if fate == "finishes" else -signal.SIGKILL, 0)
    rig.assert_as_alone()


def test_kills_at_random_moments_lose_and_change_nothing(tmp_path):
    script = runpy.run_path(Path(__file__).parents[2] / "benchmarks/kill_and_resume.py")
    counts = script["kill_and_resume"](tmp_path, kills=4)
    assert counts["kills"] == 4
    assert counts["suites compared"] >= 1
