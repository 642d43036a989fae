"""The certificates: the only figures of a report that are guaranteed."""

import collections
import math
from collections.abc import Iterator

from pacrobust.report import reading
from pacrobust.report.conditions import Conditions
from pacrobust.report.figures import certificates
from pacrobust.report.figures.canvas import Plot
from pacrobust.report.section import Listing, Section
from pacrobust.report.study import Study
from pacrobust.report.table import Cell, Row, Table, headed, number, which_run, whole, words
from pacrobust.results.certificate import Certificate, rounded_up
from pacrobust.results.run import Run
from pacrobust.results.score import describe_threat

_HEADINGS = headed("run", "seed", "certificate") | {
    "loss": "error under",
    "ball": "ball",
    "prior": "prior",
    "examples": "n",
    "kl": "KL",
    "training_risk": "train risk",
    "confidence": "conf. (%)",
    "bound": "bound",
    "test_risk": "test error",
    "prior_bound": "prior's bound",
}


def _by_dataset(study: Study) -> dict[str, list[tuple[Run, Certificate]]]:
    found = collections.defaultdict(list)
    for run in study.runs:
        for certificate in run.certificates.values():
            found[Conditions.of_data(run).dataset].append((run, certificate))
    return found


def _tables(study: Study) -> Iterator[Table]:
    for dataset, members in _by_dataset(study).items():
        several = any(len(run.certificates) > 1 for run, _ in members)
        yield Table(
            title="Certificates",
            conditions=dataset,
            legend="Errors are fractions, and bounds are rounded up. bound: on the error of a "
            "randomised network under what the row names, clean errors included. "
            f"{certificates.scope([each for _, each in members])} "
            "n: the certified images. train risk: the error on them, "
            "raised to allow for its sampling. J: the number of settings that the bound pays for. "
            "test error: of the same randomised network; it is sampled, and no guarantee. prior's "
            "bound: Clopper-Pearson, for a trained prior's own fixed network. Each bound holds by "
            "itself, with its confidence; the smallest of several holds with less.",
            headings={k: text for k, text in _HEADINGS.items() if several or k != "certificate"},
            rows=[_place(run, each) | _figures(each) for run, each in members],
        )


def _place(run: Run, certificate: Certificate) -> Row:
    return which_run(run) | {"certificate": words(certificate.name)}


def _figures(each: Certificate) -> Row:
    chosen = f", J = {each.priors}" if each.priors > 1 else ""
    remarks = [
        "vacuous" if _is_vacuous(each) else "",
        f"provided that {each.proviso}" if each.proviso else "",
    ]
    untrained = "the prior is not trained" if each.prior == "initial" else ""
    test_risk = math.nan if each.test_risk is None else each.test_risk
    return {
        "loss": words(each.perturbation),
        "ball": words(describe_threat(each.norm, each.radius)),
        "prior": Cell(each.prior + chosen, each.prior, parts={"choices": each.priors}),
        "examples": whole(each.examples),
        "kl": number(each.kl, ".1f"),
        "training_risk": number(
            each.training_risk, ".4f", sampled=each.sampled_risk, draws=each.draws
        ),
        "confidence": Cell(f"{100 * each.confidence:.12g}", each.confidence),
        "bound": _bound(each.bound, "; ".join(filter(None, remarks))),
        "test_risk": number(test_risk, ".3f", why="no test images were scored"),
        "prior_bound": Cell(note=untrained)
        if each.prior_bound is None
        else _bound(each.prior_bound),
    }


def _bound(value: float, note: str = "") -> Cell:
    return Cell(rounded_up(value), value, note)


def _is_vacuous(certificate: Certificate) -> bool:
    return float(rounded_up(certificate.bound)) >= 1


def _sentences(study: Study) -> Iterator[Table]:
    yield Table(
        title="What each certificate guarantees",
        headings=headed("run", "seed", "sentence") | {"origin": "the prior is"},
        rows=[
            _place(run, each) | {"sentence": words(each.sentence), "origin": words(each.origin)}
            for run in study.runs
            for each in run.certificates.values()
        ],
    )


def _answer(study: Study) -> Iterator[str]:
    for run in study.runs:
        for each in run.certificates.values():
            text = f"{run.name}, seed {run.seed}: {each.sentence}"
            text += " That is vacuous." if _is_vacuous(each) else ""
            if each.prior_bound is not None and each.prior_bound < each.bound:
                text += (
                    " The prior's own fixed network has a separate and tighter bound, "
                    f"{rounded_up(each.prior_bound)}, at the same confidence."
                )
            yield text
        if reading.only_certifies(run) and not run.certificates:
            yield f"{run.name}, seed {run.seed} has no certificate yet."


def _plots(study: Study) -> Iterator[Plot]:
    for dataset, members in _by_dataset(study).items():
        yield from certificates.plots(dataset, members)


SECTION = Section(
    title="Certificates",
    introduction="Unlike bound terms and the estimated bound, a certificate is a guarantee. It "
    "bounds the error of a randomised network, whose weights are drawn anew for each image, under "
    "one named noise or attack, which a stronger attack may beat, or in the worst case. It says "
    "nothing of a run's own weights. Seeds are never pooled, since a mean of certificates is none.",
    question="What is certified?",
    answer=_answer,
    listings=(Listing("certificates", _tables, "headline"), Listing("guarantees", _sentences)),
    plots=_plots,
)
