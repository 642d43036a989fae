from pacrobust.report.summary import summarize
from pacrobust.results.run import Note
from tests.report.synthetic import (
    PGD,
    answer,
    awkward,
    make_run,
    records,
)


def test_autoattack_gives_no_robust_loss():
    run = make_run(attack={"name": "autoattack"}, attacks=(PGD, {"name": "autoattack"}))
    losses = {row["attack"]: row["loss"] for row in records("attacks", run)}
    assert losses == {"none": 1, "pgd-20": 2, "autoattack": None, "worst case": None}
    assert records("overfitting", run)[0]["test_loss"] is None
    assert records("epochs", run)[0]["test_robust_loss"] is None


def test_averaged_weights_logs_notes_and_warnings_reach_the_report():
    run = make_run(ema=True)
    run.notes.append(Note("probe", 3, "The probe failed."))
    run.evaluation["last_ema"].warnings.append("The gradients vanish.")
    assert [row["run"] for row in records("leaderboard", run)] == ["at", "at (averaged)"]
    assert [row["lowest_loss"] for row in records("overfitting", run)] == [1, 0.5]
    assert [(row["scalar"], row["value"]) for row in records("logged", run)] == [("shift", 11)]
    for text in ("The probe failed.", "The gradients vanish."):
        assert text in answer(run)
        assert text in [row["text"] for row in records("notes", run)]


def test_every_awkward_run_has_an_answer_and_a_summary_by_itself():
    for run in awkward():
        for text in (answer(run), summarize([run])):
            assert not {"nan", "inf", "None", "nan%"} & set(text.replace(",", " ").split())
            assert run.name[:4] in text
