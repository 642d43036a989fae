"""How well one run's adversarial examples fool another."""

import collections
from collections.abc import Iterator

from pacrobust.report import reading
from pacrobust.report.figures import transfer
from pacrobust.report.section import Listing, Section
from pacrobust.report.study import Series, Study
from pacrobust.report.table import Row, Table, headed, pooled, whole, words
from pacrobust.report.transfer import PooledTransfer, matrices

_NOT_MET = "not measured for all seeds: run `pacrobust transfer` on these runs together"


def _tables(study: Study) -> Iterator[Table]:
    for matrix in matrices(study):
        seeded = any(len(seeds) > 1 for seeds in matrix.targets.values())
        yield Table(
            title="Transfer matrix",
            conditions=matrix.conditions,
            legend="Accuracy in percent of each row's run on the examples crafted on each "
            "column's. The diagonal is white-box: each network on its own examples."
            + " Other cells are means over all pairs of seeds, ± the standard deviation over the "
            "target's." * seeded,
            headings=headed("target", *["seeds"] * seeded, "clean")
            | {_key(source): f"from {source.name}" for source in matrix.targets}
            | ({"other_seeds": "from its other seeds"} if seeded else {}),
            rows=[_row(matrix, target) for target in matrix.targets],
        )


def _key(source: Series) -> str:
    return f"from[{source.name}]"


def _row(matrix: PooledTransfer, target: Series) -> Row:
    seeds = matrix.targets[target]
    absent = [str(run.seed) for run in target.runs if all(run is not s.run for s in seeds)]
    return {
        "target": words(target.name, f"without seed {reading.listed(absent)}" * bool(absent)),
        "seeds": whole(len(seeds)),
        "clean": pooled((each.score.clean.correct.mean() for each in seeds), ".1%"),
        "other_seeds": pooled(matrix.other_seeds(target), ".1%", why=_NOT_MET * (len(seeds) > 1)),
    } | {
        _key(source): pooled(matrix.cell(source, target), ".1%", why=_NOT_MET)
        for source in matrix.targets
    }


def _hint(study: Study) -> Iterator[str]:
    alike = collections.Counter(
        reading.lookup(run.provenance, "fingerprints.test")
        for run in study.runs
        if run.status == "finished" and run.evaluation
        if not (run.provenance.get("tracked") or run.is_imported)
    )
    if not matrices(study) and any(images and runs > 1 for images, runs in alike.items()):
        yield "`pacrobust transfer DIR` judges each of these runs on the others' examples."


LISTING = Listing("transfer", _tables)

SECTION = Section(
    title="Transfer",
    introduction="Adversarial examples that were crafted on one network often fool another. They "
    "should do less harm than a network's own; if they do more, its gradients mislead the attack.",
    question="How to get the transfer matrix",
    answer=_hint,
    listings=(LISTING,),
    plots=transfer.plots,
)
