import errno
import json
import os
import time

import filelock
import pytest

import pacrobust as pr
from pacrobust.results import writer
from pacrobust.storage.lock import locked
from tests.small import bench, eventually


@pytest.mark.parametrize(("age", "alive"), [(60, True), (400, False)])
def test_a_writer_on_another_machine_is_judged_by_its_last_sign_of_life(tmp_path, age, alive):
    path = tmp_path / writer.FILE_NAME
    path.write_text(json.dumps({"host": "far", "pid": os.getpid(), "table": "x", "born": "1"}))
    os.utime(path, (time.time() - age,) * 2)
    assert writer.writer_of(tmp_path).alive is alive


def test_a_writer_gives_signs_of_life_until_it_leaves(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "BEAT_SECONDS", 0.01)
    with locked(tmp_path):
        os.utime(tmp_path / writer.FILE_NAME, (0, 0))
        assert eventually(lambda: writer.writer_of(tmp_path).seen > 0)
    assert not writer.writer_of(tmp_path).alive


def test_a_second_writer_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(pr.InputError, match="Another"), locked(tmp_path):
        pass


def test_a_mount_without_locks_still_gets_results_and_one_writer(tmp_path, monkeypatch):
    class Unsupported(filelock.FileLock):
        def acquire(self, *_, **__):
            raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock, "FileLock", Unsupported)
    assert bench(tmp_path, train__epochs=1)["at", 0].status == "finished"
    with locked(tmp_path), pytest.raises(pr.InputError, match="delete"), locked(tmp_path):
        pass
