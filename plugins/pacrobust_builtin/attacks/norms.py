"""Refusing a norm that an attack was not designed for."""

import pacrobust as pr


def require_norm(attack: str, threat: pr.Threat, *supported: str) -> None:
    """Raise, since under another norm the attack would be weak or wrong without a sign."""
    if threat.norm not in supported:
        raise pr.InputError(
            f"{attack} supports the norm {' or '.join(supported)}, not {threat.norm}. "
            "Choose another attack or norm."
        )
