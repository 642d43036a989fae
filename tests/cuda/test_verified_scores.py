"""Verifiers in the epochs' and the final scores, on a CUDA device."""

import pytest
import torch

import pacrobust as pr
from pacrobust.testing import check
from tests.cuda.running import bench
from tests.measuring.provers import DISTANCES, Beyond, Complete, Smoothed, scored, threshold

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")


def test_a_run_is_verified_after_each_epoch_and_at_the_end(tmp_path, cuda):
    changes = {"evaluate.verifier": "ibp", "evaluate.verifiers": "ibp", "threat.radius": 0.001}
    run = bench(tmp_path, changes | {"probe.every": 0, "evaluate.pr.draws": 0})
    assert run.epochs["test_verified_accuracy"][-1] == run.evaluation["last"].verified_accuracy > 0


def test_proofs_counterexamples_and_radii_are_taken_without_tf32(cuda):
    class Looking(Beyond):
        def verify(self, model, images, *more, generator):
            assert not torch.backends.cudnn.allow_tf32
            assert images.device.type == generator.device.type == "cuda"
            return super().verify(model, images, *more, generator=generator)

    verifiers = [Looking(factor=1.2), Complete(), Smoothed()]
    score = scored(verifiers, threshold().to(cuda), norm="l2", attacks=[])
    assert [each.value for each in score.bracket] == [(DISTANCES > 0.05).mean()] * 2
    assert next(iter(score.smoothing.values())).accuracy(0.1).value == (DISTANCES >= 0.1).mean()


def test_a_verifier_that_runs_out_of_memory_gets_fewer_images(cuda):
    class Hungry(Beyond):
        def verify(self, model, images, *more, generator):
            if len(images) > 40:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return super().verify(model, images, *more, generator=generator)

    assert (scored(Hungry(), threshold().to(cuda)).verified == (DISTANCES > 0.05)).all()


@pytest.mark.parametrize(("name", "options"), [("ibp", {}), ("smoothing", {"draws": 50})])
def test_the_contract_runs_there(name, options, cuda):
    spec = pr.Spec(channels=1, height=2, width=2, classes=3)
    check(pr.registry.create("verifier", name, **options), spec=spec, device=cuda).require()
