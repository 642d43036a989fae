import json

import attrs
import numpy as np

import pacrobust as pr
from pacrobust.evaluation.scoring import missing_attacks
from pacrobust.report import reading
from pacrobust.results.attacks import attack_table, gives_loss
from tests.small import bench


@attrs.frozen(kw_only=True)
class GivesUp(pr.Attack):
    gives_loss = False

    def perturb(self, model, images, labels, threat, **_):
        return images


def test_the_built_in_attacks_are_stored_as_in_format_1():
    table = attack_table(pr.registry.create("attack", "autoattack"))
    assert table == {"name": "autoattack"}
    assert not gives_loss(table)
    assert gives_loss(attack_table(pr.registry.create("attack", "pgd")))


def test_a_plugins_attack_without_a_loss_shows_none_and_is_not_run_twice(tmp_path):
    pr.registry.register("attack", "gives-up", GivesUp)
    overrides = {"evaluate__attack": "gives-up", "evaluate__attacks": ["gives-up"]}
    run = bench(tmp_path, probe__every=0, **overrides)["at", 0]
    assert np.isnan(reading.curve(run, "test_robust_loss")).all()
    score = run.evaluation["last"]
    stored = json.loads(score.attacks["gives-up"].attack)
    assert (gives_loss(stored), reading.attack_label(stored)) == (False, "gives-up")
    assert missing_attacks(score, [GivesUp()]) == []
