import numpy as np
import pytest

import pacrobust as pr

PGD = "attack = { steps = 4, step_size = 0.075 }"
METHODS = {
    "standard": "",
    "noise": "",
    "clp": ", weight = 0.1",
    "fgsm-at": "",
    "pgd-at": f", {PGD}",
    "trades": f", {PGD}",
    "mart": f", {PGD}",
    "alp": f", {PGD}",
    "at-pr": ", attack = { candidates = 2, steps = [3, 4], scaled_step_size = [0.01, 0.02] }",
    "awp": f", base.{PGD}",
    "semi-supervised": f", base.{PGD}",
}
SUITE = """
[defaults]
dataset = { name = "digits", train_size = 400 }
model = { name = "mlp", widths = [64] }
threat = { radius = 0.15 }
train = { epochs = 20, batch_size = 64, lr = 0.05, drops = [15], precision = "float32" }
probe = { every = 20, top = 2, batches = 3, around_drops = 0, after_drops = [] }
evaluate = { every = 0, pr.draws = 0 }
""" + "".join(f'[runs.{k}]\nmethod = {{ name = "{k}"{v} }}\n' for k, v in METHODS.items())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    (folder / "all.toml").write_text(SUITE)
    return pr.bench(folder / "all.toml", out=folder, device="cpu", progress=False)


def test_adversarial_methods_beat_standard_and_every_method_gets_a_probe(results):
    for run in results.values():
        assert run.status == "finished"
        assert run.probes["step"][-1] == run.epochs["step"][-1]
        assert run.probes["converged"].all()
        assert (np.isfinite(run.probes["variance"]) & (run.probes["variance"] > 0)).all()
    robust = {
        name: run.evaluation["last"].worst_case.accuracy for (name, _), run in results.items()
    }
    beaten = {name for name, share in robust.items() if share.low > robust["standard"].high}
    assert beaten >= set(METHODS) - {"standard", "noise", "clp"}
