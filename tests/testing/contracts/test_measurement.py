"""Each check fails on a measurement with the fault that it is for."""

import itertools

import numpy as np
import pytest
import torch

import pacrobust as pr
from pacrobust.testing import check

SPEC = pr.Spec(channels=1, height=4, width=4, classes=3)
NUMBER, VECTOR = (pr.Output("x"),), (pr.Output("x", axis="entry"),)
TICKS = itertools.count()


def checked(value, outputs=NUMBER):
    members = {"outputs": outputs, "measure": lambda _, snapshot: {"x": value(snapshot)}}
    return check(type("Variant", (pr.Measurement,), members)(), spec=SPEC)


def spectral_norms(snapshot):
    """It takes every weight for a matrix, which batch norm's is not."""
    weights = [p for name, p in snapshot.model.named_parameters() if name.endswith("weight")]
    return [torch.linalg.matrix_norm(weight, 2).max() for weight in weights]


def gradient_of_every_parameter(snapshot):
    loss = snapshot.network(next(snapshot.batches()).images).sum()
    return torch.autograd.grad(loss, list(snapshot.network.parameters()))[0].norm()


def darken(snapshot):
    snapshot.splits.test.images[:] /= 2
    return 0


@pytest.mark.parametrize(
    ("value", "outputs", "name", "phrase"),
    [
        (lambda _: 1, (), "outputs", "must declare outputs"),
        (lambda _: 1, (pr.Output("y"),), "outputs", "with keys ['y']"),
        (lambda _: [1, 2], NUMBER, "outputs", "must be one number"),
        (lambda s: s.rates, VECTOR, "outputs", "differ from those of an earlier epoch"),
        (spectral_norms, VECTOR, "outputs", "at least 2 dimensions"),
        (lambda s: {"linf": 1}[s.threat.norm], NUMBER, "l2 threat", "KeyError"),
        (lambda s: s.model[-1].weight.norm(), NUMBER, "a user's own module", "TypeError"),
        (gradient_of_every_parameter, NUMBER, "a user's own module", "require grad"),
        (lambda _: next(TICKS), NUMBER, "determinism", "Keep nothing between calls"),
        (lambda _: np.random.default_rng().random(), NUMBER, "determinism", "snapshot.generator"),
        (lambda _: torch.rand(()), NUMBER, "side effects", "snapshot.generator"),
        (darken, NUMBER, "outputs", "read-only"),
    ],
)
def test_a_faulty_measurement_fails_its_check(value, outputs, name, phrase):
    report = checked(value, outputs)
    assert phrase in report.failed.get(name, ""), report


def test_state_on_the_measurement_fails_although_each_snapshot_repeats():
    class SinceFirst(pr.Measurement):
        outputs = NUMBER

        def measure(self, snapshot):
            return {"x": snapshot.step - vars(self).setdefault("first", snapshot.step)}

    assert list(check(SinceFirst(), spec=SPEC).failed) == ["determinism"]


def test_a_measurement_may_draw_attack_and_change_its_network():
    def value(snapshot):
        for parameter in snapshot.network.train().parameters():
            parameter.data.normal_(generator=snapshot.generator)
        return snapshot.network(next(snapshot.attacked("validation")).adversarial).sum()

    assert {verdict.outcome for verdict in checked(value).verdicts} == {"passed"}


def test_a_declined_threat_is_skipped():
    def value(snapshot):
        if snapshot.threat.norm == "l2":
            raise pr.InputError("L∞ only.")
        return 1

    report = checked(value)
    assert (list(report.skipped), report.failed) == (["l2 threat"], {})
