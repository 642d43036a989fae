import errno
import multiprocessing
import os
import signal

import filelock
import numpy as np
import pytest

import pacrobust as pr
from pacrobust_builtin.datasets.files.cache import cached

forking = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def source(root):
    path = root / "source"
    path.write_bytes(bytes(range(12)))
    os.utime(path, (1, 1))
    return path


def read(source, recipe=(), midway=lambda: None):
    def decode():
        with source.with_name("calls").open("a") as calls:
            calls.write(".")
        for row in np.fromfile(source, np.uint8).reshape(3, 1, 1, 2, 2):
            yield pr.Split(row, row[:, 0, 0, 0])
            midway()

    return cached(source, recipe, [source], decode)


def decodings(source):
    return len(source.with_name("calls").read_text())


def stored(cache):
    return [path for path in cache.iterdir() if path.suffix != ".lock"]


def test_images_are_decoded_once_for_each_recipe(source):
    for recipe in (["a"], ["b"], ["a"], ["b"]):
        split = read(source, recipe)
    assert decodings(source) == 2
    assert split.images.ravel().tolist() == list(range(12))
    assert split.labels.tolist() == [0, 4, 8]
    assert isinstance(split.images, np.memmap)
    assert not split.images.flags.writeable


def test_a_link_to_the_folder_shares_the_entry(source, tmp_path):
    (tmp_path / "link").symlink_to(source.parent)
    for path in (source, tmp_path / "link" / source.name, source):
        read(path)
    assert decodings(source) == 1


def test_a_change_that_keeps_size_and_date_replaces_the_entry(source, cache):
    old, changed = read(source), source.stat().st_ctime_ns
    while source.stat().st_ctime_ns == changed:  # the clock may be coarse
        source.write_bytes(bytes(12))
        os.utime(source, (1, 1))
    assert not read(source).images.any()
    assert old.images.ravel().tolist() == list(range(12)), "a running job keeps its images"
    assert len(stored(cache)) == 1


def test_any_flipped_or_missing_byte_rebuilds_the_entry(source, cache):
    read(source)
    (entry,) = stored(cache)
    good = entry.read_bytes()
    for at in [*range(0, len(good), 11), *range(len(good) - 8, len(good))]:
        for damaged in (good[:at], good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :]):
            entry.write_bytes(damaged)
            read(source)
            assert entry.read_bytes() == good


def test_a_source_that_changes_while_it_is_read_is_not_cached(source, cache):
    with pytest.raises(pr.InputError, match="changed while it was read"):
        read(source, midway=source.touch)
    assert stored(cache) == []


@forking
def test_two_processes_at_once_decode_once(source):
    context = multiprocessing.get_context("fork")
    start, never = context.Barrier(2), context.Event()

    def work():
        start.wait()
        assert read(source, midway=lambda: never.wait(0.05)).labels.tolist() == [0, 4, 8]

    processes = [context.Process(target=work) for _ in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    assert decodings(source) == 1


@forking
def test_a_killed_writer_leaves_nothing_that_lasts(source, cache):
    process = multiprocessing.get_context("fork").Process(
        target=read, args=(source, (), lambda: signal.raise_signal(signal.SIGKILL))
    )
    process.start()
    process.join()
    assert [path.suffix for path in stored(cache)] == [".part"]
    assert read(source).labels.tolist() == [0, 4, 8]
    assert [path.suffix for path in stored(cache)] == [".images"]


def fail_with(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_mount_without_locks_works(source, monkeypatch):
    monkeypatch.setattr(filelock.FileLock, "acquire", fail_with(errno.ENOLCK))
    assert read(source).labels.tolist() == [0, 4, 8]


def test_a_full_disk_is_explained(source, cache, monkeypatch):
    monkeypatch.setattr(os, "fsync", fail_with(errno.ENOSPC))
    with pytest.raises(pr.InputError, match=r"No space left.*PACROBUST_CACHE"):
        read(source)
    assert stored(cache) == []
