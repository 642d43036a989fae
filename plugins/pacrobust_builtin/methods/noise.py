"""Training on random perturbations: the cheap baseline for probabilistic robustness."""

import attrs

import pacrobust as pr
from pacrobust_builtin.methods.pgd_at import PgdAt


@attrs.frozen(kw_only=True)
class Noise(PgdAt):
    """CE(x′), with x′ drawn at random from the ball."""

    attack: pr.Attack = pr.component("attack", "random", "The attack used in training.")
