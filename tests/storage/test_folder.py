import pytest

import pacrobust as pr
from pacrobust.storage.folder import folder_name
from tests.small import bench, without_timings


def test_the_other_files_are_rebuilt_from_the_checkpoint(tmp_path, finished):
    folder = tmp_path / "out/at-seed0"
    best = (folder / "best.safetensors").read_bytes()
    (folder / "results.h5").write_bytes(b"junk")
    (folder / "best.safetensors").unlink()
    assert without_timings(bench(tmp_path)["at", 0]) == without_timings(finished)
    assert (folder / "best.safetensors").read_bytes() == best


def test_results_whose_checkpoints_were_deleted_are_never_overwritten(tmp_path, finished):
    for path in (tmp_path / "out/at-seed0").glob("*.pt"):
        path.unlink()
    assert bench(tmp_path)["at", 0].status == "finished"
    assert bench(tmp_path, evaluate__attacks=["fgsm"])["at", 0].status == "failed"
    assert without_timings(pr.load(tmp_path / "out")["at", 0]) == without_timings(finished)


@pytest.mark.parametrize("name", ["../up", "/etc/x", "..", "a\\b", "a:b*", "é 名"])
def test_a_runs_name_cannot_leave_the_output_folder(tmp_path, name):
    assert (tmp_path / folder_name(name, 0)).resolve().parent == tmp_path
    assert not folder_name(name, 0).startswith(".")
