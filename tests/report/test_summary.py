from pacrobust.report.summary import summarize
from tests.report.synthetic import at_two_radii, make_run


def test_epochs_and_probes_are_not_shown_under_a_threat_that_is_not_theirs():
    final, own, *_ = summarize(at_two_radii()).split("\n\n")
    assert final.startswith("toy, L∞ 0.1,")
    assert not any(word in final for word in ("loss gap", "λ", "mode"))
    assert own.startswith("Under the threat that each was trained at, top 3 modes")
    # 1 + 5/12 on test images, and 1 − 11/24 on training images.
    assert own.splitlines()[3].split()[:5] == ["small", "0", "L∞", "0.05", "0.88"]


def test_runs_under_their_own_threat_have_one_table():
    table, _ = summarize([make_run("a"), make_run("b")]).split("\n\n")
    assert all(word in table for word in ("best", "loss gap", "top 3 modes"))
