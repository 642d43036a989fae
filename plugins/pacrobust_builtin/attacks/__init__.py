"""The built-in attacks."""

from pacrobust import Entry, hookimpl

_ATTACKS = (
    ("apgd", "apgd:Apgd", "PGD with no step size to tune: cross-entropy, then targeted DLR"),
    ("autoattack", "autoattack:AutoAttack", "The standard ensemble; needs pyautoattack"),
    ("fgsm", "fgsm:Fgsm", "One gradient step"),
    ("pgd", "pgd:Pgd", "Projected gradient ascent"),
    ("random", "noise:Noise", "Uniform, Gaussian or Laplace noise"),
    ("widest", "widest:Widest", "AT-PR's choice: the candidate in the widest adversarial region"),
)


@hookimpl
def pacrobust_attacks() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [Entry(name, f"{__name__}.{path}", summary) for name, path, summary in _ATTACKS]
