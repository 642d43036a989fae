import json

import attrs
import h5py
import numpy as np
import pytest
from scipy import stats

import pacrobust as pr
from pacrobust.results import atomic, store
from pacrobust.results.columns import Columns
from pacrobust.results.outcomes import PrOutcome, Share
from tests.small import bench, without_timings


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    bench(root)
    return root / "out" / "at-seed0"


def test_h5py_alone_reads_the_documented_layout(folder):
    with h5py.File(folder / "results.h5") as file:
        assert (file.attrs["format"], file.attrs["status"]) == (1, "finished")
        assert json.loads(file.attrs["config"])["method"]["attack"]["steps"] == 2
        provenance = json.loads(file.attrs["provenance"])
        assert {"versions", "plugins", "device", "precision", "fingerprints"} <= set(provenance)
        epochs, probes = file["epochs"], file["probes"]
        assert epochs["step"][()].tolist() == [4, 8, 12, 16]
        assert epochs["lr"][()] == pytest.approx([0.1, 0.1, 0.01, 0.01])
        for split in ("train", "val", "test"):
            clean, robust = (epochs[f"{split}_{k}_accuracy"][()] for k in ("clean", "robust"))
            assert ((robust >= 0) & (robust <= clean) & (clean <= 1)).all()
        assert probes["step"][()].tolist() == [8, 9, 16]
        assert probes["epoch"][()].tolist() == [1, 2, 3]
        for name in (
            "eigenvalues",
            "residuals",
            "noise",
            "variance",
            "transient_variance",
            "stable",
        ):
            assert probes[name].shape == (3, 2)
        assert probes["noise_matrix"].shape == (3, 2, 2)
        terms = (probes["eigenvalues"][()] * probes["variance"][()]).sum(1)
        assert probes["trace_term"][()] == pytest.approx(terms)
        for weights in ("best", "last"):
            attack = file[f"evaluation/{weights}/pgd-3"]
            assert attack.attrs["accuracy"] == attack["correct"][()].mean()
            assert file[f"evaluation/{weights}/pr random linf 0.2/survived"].shape == (60,)


def test_a_run_survives_encoding_whole(folder):
    run = store.read_run(folder)
    run.epochs.append({"log_a/b 100%": 1.0}, {})
    assert without_timings(store.decode(store.encode(run), folder)) == without_timings(run)


def test_any_flipped_bit_or_truncation_is_noticed(folder):
    content = (folder / "results.h5").read_bytes()
    for position in np.random.default_rng(0).integers(len(content), size=50):
        flipped = bytearray(content)
        flipped[position] ^= 4
        for damaged in (bytes(flipped), content[:position]):
            with pytest.raises(pr.InputError, match="damaged"):
                store.decode(damaged, folder)


def test_a_newer_format_is_refused_by_name(folder, monkeypatch):
    run = store.read_run(folder)
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT", 2)
        content = store.encode(run)
    with pytest.raises(pr.InputError, match=r"has format 2.*Upgrade"):
        store.decode(content, folder)


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    atomic.write_bytes(tmp_path / "f", b"old")
    with pytest.raises(pr.PacrobustError, match="No space"), atomic.replacing(tmp_path / "f"):
        raise OSError(28, "No space left on device")
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("f", b"old")]


def test_columns_pad_what_was_not_measured_and_mark_a_change_of_settings():
    columns = Columns()
    columns.append({"modes": [1.0], "ok": [True], "old": 1}, {"top": 1})
    columns.append({"modes": [2.0, 3], "ok": [True, True], "new": 5}, {"top": 2})
    np.testing.assert_equal(columns["modes"], [[1, np.nan], [2, 3]])
    np.testing.assert_equal(columns["ok"], [[True, False], [True, True]])
    np.testing.assert_equal([columns["old"], columns["new"]], [[1, np.nan], [np.nan, 5]])
    assert [columns.settings[i]["top"] for i in columns["settings"]] == [1, 2]
    columns.settings[0]["top"] = 2
    columns.merge_equal_settings()
    assert columns["settings"].tolist() == [0, 0]


def test_an_accuracys_interval_is_clopper_and_pearsons():
    share = Share.of(np.arange(50) < 20)
    assert (share.low, share.high) == pytest.approx(stats.binomtest(20, 50).proportion_ci())


def test_pr_shares_are_estimated_and_guaranteed_and_100_draws_cannot_guarantee_99_percent():
    outcome = PrOutcome(
        norm="linf",
        radius=0.1,
        noise="{}",
        draws=100,
        levels=np.array([0.1]),
        clean=np.array([True, True, True, True, False]),
        survived=np.array([100, 96, 90, 89, 0]),
    )
    # One-sided 95% limits: 100 of 100 gives 0.9705, 96 gives 0.9108, and 90 gives 0.8363.
    assert (outcome.estimated(0.1).value, outcome.guaranteed(0.1).value) == (0.75, 0.5)
    assert outcome.estimated(0.1, all_images=True).value == 0.6
    assert outcome.estimated(0.01).value == 0.25
    assert outcome.guaranteed(0.01) is None
    strict = attrs.evolve(outcome, strict=True)
    assert [strict.estimated(level).value for level in (0.11, 0.1, 0.04)] == [0.75, 0.5, 0.25]
