"""The built-in attacks."""

from pacrobust import Entry, hookimpl

_ATTACKS = (
    ("apgd", "apgd:Apgd", "Auto-PGD on cross-entropy, then on targeted DLR"),
    ("autoattack", "autoattack:AutoAttack", "Standard AutoAttack; needs pyautoattack"),
    ("bpda", "bpda.attack:Bpda", "Another attack, with a straight-through backward pass (BPDA)"),
    (
        "ensemble",
        "ensemble.attack:Ensemble",
        "Gradient attacks and Square under one adaptive budget",
    ),
    ("eot", "eot:Eot", "Another attack on a random model's mean over draws (EOT)"),
    ("fgsm", "fgsm:Fgsm", "Fast gradient sign method: one step"),
    ("pgd", "pgd:Pgd", "Projected gradient descent (PGD)"),
    ("random", "noise:Noise", "Uniform, Gaussian or Laplace noise"),
    ("square", "square:Square", "Square attack: random search that needs no gradient"),
    ("transfer", "transfer:Transfer", "Adversarial examples made on another run or model"),
    ("widest", "widest:Widest", "AT-PR's attack: the PGD run in the widest adversarial region"),
)


@hookimpl
def pacrobust_attacks() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [Entry(name, f"{__name__}.{path}", summary) for name, path, summary in _ATTACKS]
