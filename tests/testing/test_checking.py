"""Each check fails on a component with the fault that it is for, and names the remedy."""

import pytest
import torch

import pacrobust as pr
from pacrobust.testing import check
from tests.testing.variants import (
    SPEC,
    Exact,
    HiddenSquare,
    Linear,
    Noise,
    Plain,
    Still,
    doing,
    ending_in,
)


class SoundSquare(HiddenSquare):
    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.saved_tensors[0] * gradient


@pytest.mark.parametrize(
    "component",
    [
        *(Plain(), Still(), Linear(), Exact(), Noise()),
        ending_in(lambda z, _: z + SoundSquare.apply(z)),
    ],
)
def test_the_components_pass_without_their_faults(component):
    check(component, spec=SPEC).require()


def test_a_declined_norm_is_skipped():
    def decline(model, images, labels, threat):
        if threat.norm == "l2":
            raise pr.InputError("L∞ only.")

    assert list(check(doing(decline, Still, "perturb")).skipped) == ["l2 ball"]


def test_checking_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    check(doing(lambda _: torch.manual_seed(5), Linear, "build"), spec=SPEC)
    assert torch.equal(torch.get_rng_state(), before)
