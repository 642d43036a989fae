"""The verifier of each epoch, in a suite and under a Tracker."""

import numpy as np
import pytest
import torch

import pacrobust as pr
from tests.measuring.test_verifiers import BRIEF
from tests.small import bench
from tests.tracker.script import Script

pytestmark = pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
BRANCH = """
[runs.wider]
start = { run = "at", epoch = 0 }
threat.radius = 0.03
"""


def closed_form(snapshot, split):
    """A linear model's worst point for each rival class is a corner of the box."""
    batch, layer = next(snapshot.batches(split)), snapshot.model[-1]
    signs = (layer.weight - layer.weight[batch.labels, None]).sign().unflatten(2, (1, 8, 8))
    corners = (batch.images[:, None] + snapshot.threat.radius * signs).clamp(0, 1)
    classes = snapshot.network(corners.flatten(0, 1)).argmax(1).view(len(batch), -1)
    return float((classes == batch.labels[:, None]).all(1).double().mean())


def test_each_epoch_has_verified_accuracy_and_it_can_choose_best(tmp_path):
    asked = BRIEF | {"model__widths": [], "train__epochs": 3, "train__ema": 0.5}
    asked |= {"evaluate__verifier": "ibp", "evaluate__best_by": "verified-accuracy"}
    runs = bench(tmp_path, more=BRANCH, evaluate__attacks=[], **asked)
    epochs, last = runs["at", 0].epochs, pr.load_snapshot(tmp_path / "out/at-seed0", "last")
    for column, split in (("train", "train"), ("val", "validation"), ("test", "test")):
        assert epochs[f"{column}_verified_accuracy"][-1] == closed_form(last, split) > 0
    assert runs["at", 0].best_epochs == {
        "best": epochs["val_verified_accuracy"].argmax(),
        "best_ema": epochs["ema_val_verified_accuracy"].argmax(),
    }
    wider = runs["wider", 0].epochs["test_verified_accuracy"]
    assert np.isnan(wider).tolist() == [True, False, False]


def test_without_one_the_columns_and_settings_are_those_of_earlier_releases(tmp_path):
    epochs = bench(tmp_path, evaluate__attacks=[], **BRIEF)["at", 0].epochs
    assert not [column for column in epochs if "verified" in column]
    assert [set(table) for table in epochs.settings] == [{"attack", "best_by", "sizes"}]


def test_a_tracker_scores_with_it_and_knows_its_run_by_it(tmp_path):
    class Never(pr.Verifier):
        def verify(self, model, images, labels, threat, *, generator):
            return pr.Proof(torch.zeros_like(labels, dtype=torch.bool))

    pr.registry.register("verifier", "never", Never)
    scoring = {"verifier": "never", "verifiers": "never", "attacks": [], "pr": {"draws": 0}}
    options = {"probe": {"every": 0}, "evaluate": scoring}
    script = Script().track(tmp_path, **options).train(1)
    run = script.tracker.finish()
    assert run.epochs["test_verified_accuracy"].tolist() == [0]
    assert run.evaluation["last"].verified_accuracy == 0
    with pytest.raises(pr.InputError, match=r"evaluate\.verifier"):
        script.track(tmp_path, resume=True, probe={"every": 0})
    with pytest.raises(pr.InputError, match="'ibp' refuses the model"):
        Script().track(tmp_path / "other", evaluate={"verifier": "ibp"})
