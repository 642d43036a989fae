"""Faults that a CPU cannot show fail the checks that run on the simulated device."""

import attrs
import pytest
import torch

import pacrobust as pr
from pacrobust.curvature import trace
from pacrobust.testing import check
from tests.cuda.running import assert_whole, bench
from tests.cuda.training import trainer_of, waits_in_a_step


def test_a_host_tensor_in_a_probe_leaves_a_finished_run_that_is_not_whole(
    tmp_path, simulated, monkeypatch
):
    signs = trace.random_signs
    monkeypatch.setattr(trace, "random_signs", lambda *given: signs(*given).cpu())
    assert bench(tmp_path, {}, "cpu", "cpu").notes == []
    run = bench(tmp_path, {})
    assert run.status == "finished"
    with pytest.raises(AssertionError, match="same device"):
        assert_whole(run)


@attrs.frozen(kw_only=True)
class Faulty(pr.Wrapper):
    fault: str

    def perturb(self, model, batch, context):
        if self.fault == "generator":
            torch.rand(1, generator=context.generator)
        elif self.fault == "numpy":
            batch.labels.numpy()
        elif self.fault == "wait":
            context.log("pixel", batch.images.mean().item())
        return batch


@pytest.mark.parametrize("fault", ["generator", "numpy"])
def test_a_method_that_assumes_a_cpu_fails_its_contract(fault, simulated):
    method = Faulty(base="standard", fault=fault)
    assert not check(method).failed
    assert fault in str(report := check(method, device="cuda"))
    assert report.failed


def test_a_wait_is_counted_where_it_happens(simulated):
    trainer = trainer_of(Faulty(base="standard", fault="wait"))
    assert waits_in_a_step(trainer, simulated) == {__name__: 2}
