import pytest

from pacrobust.report import contents, formats, latex
from pacrobust.report.figures import canvas
from pacrobust.report.sections import certificates
from pacrobust.report.study import Study
from pacrobust.report.writing import write_report
from tests.report.synthetic import HOSTILE, alone, answer, certified, make_run, records, tables


def test_a_certificate_comes_with_its_inputs_and_its_sentence():
    run = certified(alone(), prior="trained", priors=48, prior_bound=0.30001, test_risk=0.225)
    (row,) = records("certificates", run)
    expected = {"loss": "uniform noise", "ball": "L∞ 0.1", "prior": "trained", "prior_choices": 48}
    expected |= {"examples": 60000, "kl": 3460, "training_risk": 0.235, "confidence": 0.95}
    expected |= {"bound": 0.38811, "test_risk": 0.225, "prior_bound": 0.30001}
    assert {key: row[key] for key in expected} == expected
    assert records("guarantees", run)[0]["sentence"] == run.certificates["pr-1"].sentence
    assert run.certificates["pr-1"].sentence in answer(run)
    assert "tighter bound, 0.3001" in answer(run)


def test_bounds_are_rounded_up_wherever_they_are_shown():
    study = Study.of([certified(alone(), prior_bound=0.30001, confidence=0.9995)])
    found = contents.tables(study, ["certificates"])
    for text in (formats.to_markdown(found), latex.to_latex(found), contents.for_terminal(study)):
        assert all(figure in text for figure in ("0.3882", "0.3001", "99.95"))
        assert "0.3881" not in text
    (plot,) = certificates.SECTION.plots(study)
    with canvas.styled():
        (axes,) = canvas.compose(plot).axes
    assert [text.get_text() for text in axes.texts] == ["0.3882"]
    assert [bar.get_x() + bar.get_width() for bar in axes.patches] == pytest.approx(
        [0.22, 0.235, 0.38811]
    )


def test_seeds_and_certificates_are_never_pooled():
    first = certified(certified(alone(), bound=0.4), "pr-2", bound=0.5)
    rows = records("certificates", first, certified(alone(seed=1), bound=0.6))
    assert [(row["seed"], row["certificate"], row["bound"]) for row in rows] == [
        (0, "pr-1", 0.4),
        (0, "pr-2", 0.5),
        (1, "pr-1", 0.6),
    ]


def test_a_proviso_and_a_vacuous_bound_are_noted():
    (row,) = records("certificates", certified(alone(), bound=0.99995, proviso="it is unseen"))
    assert "bound: vacuous; provided that it is unseen" in row["notes"]


def test_runs_that_only_certify_stay_out_of_the_other_sections():
    runs = certified(make_run("trained")), certified(alone()), alone("hurt", status="failed")
    for name in ("leaderboard", "overfitting"):
        assert [row["run"] for row in records(name, *runs)] == ["trained"]
    assert len(tables("certificates", *runs)[0].rows) == 2
    assert "not ranked" not in answer(*runs)
    assert "hurt, seed 0: failed after 0 certificates" in answer(*runs)
    assert [row["certifying_seconds"] for row in records("runs", *runs)] == [32, 32, None]


def test_a_users_text_stays_text_on_the_page(tmp_path):
    fields = dict.fromkeys(("proviso", "perturbation", "model", "origin"), HOSTILE)
    page = write_report(Study.of([certified(alone(HOSTILE), HOSTILE, **fields)]), tmp_path)
    text = page.read_text("utf-8")
    assert "&lt;img src=x" in text
    assert "<img src=x" not in text
    assert "\x1b" not in text


def test_the_legend_and_the_figure_say_which_rows_are_about_the_worst_case():
    noise = certified(alone())
    worst = certified(
        alone("w"), loss="verified", verifier="ibp", perturbation="worst case, by ibp"
    )
    for runs, said in (
        ([noise], ["No row is worst-case"]),
        ([worst], ["covers every perturbation"]),
        ([noise, worst], ["covers every perturbation", "other rows are not"]),
    ):
        (plot,) = certificates.SECTION.plots(Study.of(runs))
        for text in (tables("certificates", *runs)[0].legend, plot.conditions):
            claims = ("No row is worst-case", "covers every perturbation", "other rows are not")
            assert [claim for claim in claims if claim in text] == said
