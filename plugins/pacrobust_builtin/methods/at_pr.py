"""Adversarial training for probabilistic robustness (Zhang et al., 2025)."""

import attrs

import pacrobust as pr
from pacrobust_builtin.methods.pgd_at import STATISTICS_HELP, PgdAt, Statistics


@attrs.frozen(kw_only=True)
class AtPr(PgdAt):
    """CE(x′), with x′ from the widest adversarial region that several PGD runs find."""

    attack: pr.Attack = pr.component("attack", "widest", "The attack used in training.")
    statistics: Statistics = pr.option("running", STATISTICS_HELP)
