"""Everything that is known about one run under one seed."""

from collections.abc import Iterable
from typing import Any, Literal

import attrs

from pacrobust.results.certificate import Certificate
from pacrobust.results.columns import Columns
from pacrobust.results.measurement import Measured
from pacrobust.results.score import Score

Status = Literal["running", "interrupted", "failed", "diverged", "finished"]


@attrs.frozen
class Note:
    """Something that a reader of the results should know, and the epoch it belongs to."""

    kind: Literal["warning", "probe", "failure"]
    epoch: int
    text: str


@attrs.define(kw_only=True, eq=False, repr=False)
class Run:
    """The content of one `results.h5`.

    Attributes:
        name: The run's name in its suite.
        seed: Its seed.
        status: "running" also describes a run whose process was killed.
        config: The run's table as a suite file would give it, with defaults filled in.
        provenance: Versions, plugins, device, precision, and the data's sizes and fingerprints.
        epochs: A row for each epoch.
        probes: A row for each probe.
        evaluation: The final scores of "best" and "last", and of "best_ema" and "last_ema";
            and those of kept epochs, such as "epoch-99", that were saved later.
        best_epochs: The epochs that validation chose for "best" and "best_ema".
        measurements: The rows of each measurement, by its name.
        certificates: Its certificates by name, oldest first.
        notes: Warnings, probes that failed, and why the run stopped.
    """

    name: str
    seed: int
    config: dict[str, Any]
    provenance: dict[str, Any]
    status: Status = "running"
    epochs: Columns = attrs.Factory(Columns)
    probes: Columns = attrs.Factory(Columns)
    evaluation: dict[str, Score] = attrs.Factory(dict)
    best_epochs: dict[str, int] = attrs.Factory(dict)
    certificates: dict[str, Certificate] = attrs.Factory(dict)
    measurements: dict[str, Measured] = attrs.Factory(dict)
    notes: list[Note] = attrs.Factory(list)

    @property
    def final_scores(self) -> dict[str, Score]:
        """The scores of `evaluation` that are no kept epoch's."""
        return {name: s for name, s in self.evaluation.items() if not name.startswith("epoch-")}

    @property
    def is_imported(self) -> bool:
        """Whether these are the results of weights that were trained elsewhere."""
        return bool(self.provenance.get("imported"))

    def __repr__(self) -> str:
        return (
            f"<Run {self.name!r}, seed {self.seed}: {self.status}, {self.epochs.rows} epochs, "
            f"{self.probes.rows} probes>"
        )


def score_name(run: Run, weights: str) -> str:
    """Return the name that these weights are scored under: "last" for a `best` that is last."""
    is_last = run.best_epochs.get(weights) == run.epochs.rows - 1
    return weights.replace("best", "last") if is_last and run.status != "diverged" else weights


def describe_certificates(runs: Iterable[Run], only: str | None = None) -> str:
    """Return the certificates of these runs in words, or the one of this name; often nothing."""
    parts = []
    for run in runs:
        title = f"{run.name}, seed {run.seed}"
        shown = [each for each in run.certificates.values() if only in (None, each.name)]
        parts += [f"{title}: {certificate}" for certificate in shown]
        for loss in dict.fromkeys(map(_loss_of, shown)):
            paid = [each.priors for each in run.certificates.values() if _loss_of(each) == loss]
            if min(paid) < len(paid):
                parts.append(
                    f"{title} holds {len(paid)} certificates for {loss[0]}. Each holds by itself; "
                    f"to quote the smallest, make it with priors = {len(paid)} or more."
                )
    return "\n\n".join(parts)


def _loss_of(certificate: Certificate) -> tuple[str, str, float]:
    return certificate.perturbation, certificate.norm, certificate.radius
