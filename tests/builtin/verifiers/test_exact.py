"""Networks whose least margins are known, and every way for the solver to give no answer."""

import ctypes
import os

import pytest
import torch
from scipy import optimize
from torch import nn

import pacrobust as pr
from pacrobust_builtin.bounds.graph import checked_graph
from pacrobust_builtin.bounds.intervals import Box
from pacrobust_builtin.verifiers.crown import Crown
from pacrobust_builtin.verifiers.exact import Exact, least_margins

IMAGES, LABELS = torch.full((1, 1, 1, 2), 0.5), torch.zeros(1, dtype=torch.int64)


class Cone(nn.Module):
    """Class 1 scores |a + b| + |a − b| for the shifts a and b: twice the larger of |a| and |b|."""

    def __init__(self, lead=0.25, size=1.0):
        super().__init__()
        rows = torch.tensor([[1.0, 1], [1, -1]])
        self.register_buffer("inner", size * torch.cat([rows, -rows]).T)
        self.register_buffer("outer", torch.tensor([0.0, 1]).repeat(4, 1))
        self.register_buffer("bias", torch.tensor([size * lead, 0]))

    def forward(self, images):
        return ((images.flatten(1) - 0.5) @ self.inner).relu() @ self.outer + self.bias


def verify(model, radius, verifier=None, images=IMAGES, labels=LABELS):
    verifier, threat = verifier or Exact(), pr.Threat(radius=radius)
    return verifier.verify(model, images, labels, threat, generator=torch.Generator())


def is_unknown(proof):
    return not proof.verified.any() and torch.equal(proof.counterexamples, IMAGES)


def test_the_least_margin_is_the_closed_form():
    least = least_margins(checked_graph(Cone(), IMAGES), Box.around(IMAGES, 0.1), LABELS)
    assert least[0].tolist() == pytest.approx([0, 0.25 - 0.2], abs=1e-6)


@pytest.mark.parametrize("size", [1, 1e18])
def test_it_decides_on_each_side_of_the_true_radius_whatever_the_size_of_the_weights(size):
    model = Cone(size=size)
    assert not verify(model, 0.1249, Crown()).verified
    assert verify(model, 0.1249).verified
    proof = verify(model, 0.1251)
    assert not proof.verified
    assert model(proof.counterexamples).argmax() == 1
    assert (proof.counterexamples - IMAGES).abs().max() <= 0.1251 + 1e-7


def test_a_margin_within_rounding_of_zero_stays_unknown():
    assert is_unknown(verify(Cone(lead=0.25 + 1e-6), 0.125))


def test_the_ball_is_cut_to_the_pixel_range():
    assert verify(Cone(lead=1.01), 0.9).verified


def test_each_image_of_a_batch_gets_its_own_verdict():
    images = torch.tensor([[0.502, 0.5], [0.5, 0.5], [0.55, 0.45], [0.5, 0.5]]).view(4, 1, 1, 2)
    proof = verify(Cone(), 0.12, images=images, labels=torch.tensor([0, 1, 0, 0]))
    assert proof.verified.tolist() == [True, False, False, True]
    assert (proof.counterexamples != images).flatten(1).any(1).tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("radius", [0.12, 0.13])
def test_running_out_of_time_gives_unknown(radius):
    assert is_unknown(verify(Cone(), radius, Exact(time_limit=1e-9)))


def out_of_time(costs, milp=optimize.milp, **problem):
    assert 0 < problem["options"]["time_limit"] < 30
    return milp(costs, **problem | {"options": {"time_limit": 0.0}})


def refused(costs, milp=optimize.milp, **problem):
    result = milp(costs, constraints=optimize.LinearConstraint(costs + 1e20, ub=1))
    assert result.status == 2  # as for an infeasible one
    return result


@pytest.mark.parametrize("solver", [out_of_time, refused])
def test_a_solver_that_gives_up_proves_nothing(solver, monkeypatch):
    monkeypatch.setattr(optimize, "milp", solver)
    assert is_unknown(verify(Cone(), 0.12))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_network_that_diverged_proves_nothing(value):
    model = Cone()
    model.inner[0, 0] = value
    assert is_unknown(verify(model, 0.12))


@pytest.mark.skipif(os.name != "posix", reason="it prints through libc")
def test_what_the_solver_prints_is_dropped_and_stdout_comes_back_after_ctrl_c(monkeypatch, capfd):
    def noisy(*_, **__):
        ctypes.CDLL(None).puts(b"from C")
        raise KeyboardInterrupt

    monkeypatch.setattr(optimize, "milp", noisy)
    with pytest.raises(KeyboardInterrupt):
        verify(Cone(), 0.12)
    ctypes.CDLL(None).fflush(None)
    os.write(1, b"ours")
    assert capfd.readouterr().out == "ours"


def test_a_large_network_is_refused_with_a_remedy():
    Exact(max_size=6).check_model(Cone(), IMAGES)
    with pytest.raises(pr.InputError, match=r"6 pixels and ReLUs.*`crown`.*raise max_size"):
        Exact(max_size=5).check_model(Cone(), IMAGES)
