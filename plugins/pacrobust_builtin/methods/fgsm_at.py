"""One-step adversarial training (Goodfellow et al., 2015)."""

import attrs

import pacrobust as pr
from pacrobust_builtin.methods.pgd_at import PgdAt


@attrs.frozen(kw_only=True)
class FgsmAt(PgdAt):
    """CE(x′), with x′ from FGSM. `attack.random_start` gives Wong et al.'s fast training."""

    attack: pr.Attack = pr.component("attack", "fgsm", "The attack used in training.")
