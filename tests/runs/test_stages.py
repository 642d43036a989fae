import pacrobust as pr
from pacrobust.storage import checkpoint
from pacrobust.training.trainer import Trainer
from tests.report.synthetic import tables
from tests.small import bench, contents, faulty, without_timings


def test_a_finished_run_is_skipped(tmp_path, finished):
    before = contents(tmp_path / "out/at-seed0")[checkpoint.FILE_NAME]
    assert without_timings(bench(tmp_path)["at", 0]) == without_timings(finished)
    assert contents(tmp_path / "out/at-seed0")[checkpoint.FILE_NAME] == before


def test_new_attacks_and_probe_settings_are_added_to_a_finished_run(tmp_path, finished):
    run = bench(tmp_path, evaluate__attacks=["fgsm"], evaluate__pr__draws=5, probe__top=3)["at", 0]
    assert run.status == "finished"
    for score in run.evaluation.values():
        assert list(score.attacks) == ["pgd-3", "fgsm"]
        assert [outcome.draws for outcome in score.pr.values()] == [4, 5]
    assert run.probes["step"].tolist() == [8, 9, 16, 16]
    assert [run.probes.settings[i]["top"] for i in run.probes["settings"]] == [2, 2, 2, 3]


def test_a_finished_run_gains_the_authors_protocol_and_each_table_names_its_own(tmp_path, finished):
    authors = {"noise": {"boundary": "inside"}, "strict": True}
    run = bench(tmp_path, evaluate__pr=authors)["at", 0]
    protocols = [each.protocol for each in run.evaluation["last"].pr.values()]
    assert protocols == [
        "the default protocol (uniform noise clipped to [0, 1]; levels count PR ≥ 1 − ρ)",
        "the AT-PR authors' protocol (uniform noise inside [0, 1]; levels count PR > 1 − ρ)",
    ]
    assert all(protocol in str(run.evaluation["last"]) for protocol in protocols)
    means, levels = (tables(name, run) for name in ("pr", "pr-levels"))
    for found in (means, levels):
        assert [table.conditions.partition(", by ")[2] for table in found] == protocols
    assert [table.headings["level"] for table in levels] == ["PR ≥", "PR >"]
    recounted = bench(tmp_path, evaluate__pr__strict=True)["at", 0].evaluation["last"].pr
    assert [each.protocol.partition(" (")[0] for each in recounted.values()] == [
        "a custom protocol",
        "the AT-PR authors' protocol",
    ]


def test_a_diverged_runs_best_is_scored_once_and_it_stays_diverged(tmp_path, stop_at):
    run = bench(tmp_path, more=faulty("nan"), probe__every=0)["bad", 0]
    assert (run.status, list(run.evaluation)) == ("diverged", ["best"])
    snapshot = pr.load_snapshot(tmp_path / "out/bad-seed0", "best")
    (batch,) = snapshot.batches("test")
    expected = snapshot.network(batch.images).argmax(1) == batch.labels
    assert run.evaluation["best"].clean.correct.tolist() == expected.tolist()
    stop_at(Trainer, "take_step", 1, AssertionError("it trained again"))
    again = bench(tmp_path, more=faulty("nan"), probe__every=0)["bad", 0]
    assert without_timings(again) == without_timings(run)
