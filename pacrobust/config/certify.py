"""The `certify` table of a run."""

from typing import Any, Literal

import attrs

from pacrobust.config.norms import NormName, check_ball
from pacrobust.config.options import component, option
from pacrobust.errors import InputError


@attrs.frozen(kw_only=True)
class CertifySettings:
    """A PAC-Bayes-kl certificate for a randomised network. It is off until `loss` is given."""

    loss: Literal["pr", "attack", "verified", "none"] | None = option(
        None,
        "Certify the error under `noise`, under `attack`, or in the worst case by `verifier`. "
        "Unset or `none`: no certificate.",
    )
    noise: Any = component(
        "attack", "random", "The distribution of perturbations, for the loss `pr`."
    )
    attack: Any = component(
        "attack",
        "pgd",
        "The attack on each sampled network, for the loss `attack`. For `verified` it audits the "
        "verifier.",
    )
    verifier: Any = component(
        "verifier",
        "ibp",
        "The verifier of each sampled network, for the loss `verified`.",
        omit_if_default=True,
    )
    norm: NormName | None = option(None, "The norm of the certified ball. Unset: the threat's.")
    radius: float | None = option(
        None, "The radius of the certified ball. Unset: the threat's.", at_least=0
    )
    method: Any = component(
        "method", None, "The method that trains the prior and the posterior. Unset: the run's."
    )
    prior: Literal["initial", "trained", "given"] = option(
        "initial",
        "The prior's mean: the random initialisation, a network trained by the `train` table on "
        "part of the images, or the run's own `weights`.",
    )
    prior_share: float = option(
        0.5, "The fraction of the images that a `trained` prior is trained on.", above=0, below=1
    )
    weights: str = option(
        "last", "The checkpoint for a `given` prior: `last`, `best`, `epoch-99` and so on."
    )
    prior_std: float | None = option(
        None,
        "The prior's standard deviation per weight. Unset: 0.03 if `initial`, else 0.003.",
        above=0,
    )
    grey: float | None = option(
        None, "The pixel value that normalisation maps to 0. Unset: 0.5.", at_least=0, at_most=1
    )
    priors: int = option(
        1,
        "J, how many settings you tried before choosing this one. The union bound adds ln J.",
        at_least=1,
    )
    images: Literal["train", "spare", "test"] | None = option(
        None,
        "The images that the bound is computed on. Unset: `train`, or for a `given` prior those "
        "beyond `train_size`.",
    )
    unseen: bool = option(
        False,
        "Declares that weights trained elsewhere never saw these images. It cannot be checked.",
    )
    epochs: int = option(
        10, "Epochs of posterior training. 0 certifies the prior itself.", at_least=0
    )
    batch_size: int = option(250, "Batch size of posterior training.", at_least=1)
    lr: float = option(
        0.02, "Adam's initial learning rate, in units of `prior_std`. It decays to 0.", above=0
    )
    kl_weight: float = option(
        1.0, "Weight of the KL term in training. The bound always has the full KL.", at_least=0
    )
    kl_ramp: float | None = option(
        None,
        "The fraction of the steps over which that weight rises from 0. Unset: 0.3 for `verified` "
        "with a prior that has learnt nothing, else 0.",
        at_least=0,
        at_most=1,
        omit_if_default=True,
    )
    draws: int = option(
        10_000, "Monte Carlo samples of the weights that estimate the empirical risk.", at_least=1
    )
    draw_size: int = option(16, "Images that each sampled network is evaluated on.", at_least=1)
    confidence: float = option(
        0.95, "The probability that the certificate holds.", at_least=0.5, at_most=0.999999999
    )
    alone: bool = option(False, "Only make the certificate; do not train the run's own network.")

    def __attrs_post_init__(self) -> None:
        if self.norm and self.radius is not None:
            check_ball(self.norm, self.radius)
        if self.weights != "last" and self.prior != "given":
            raise InputError(f'weights = "{self.weights}" needs prior = "given".')
        if self.grey is not None and self.prior == "given":
            raise InputError('prior = "given" keeps its own normalisation. Remove grey.')
        if self.alone and self.prior == "given":
            raise InputError('prior = "given" needs the network that `alone` skips. Remove one.')

    @property
    def wanted(self) -> bool:
        return self.loss not in (None, "none")

    @property
    def unused(self) -> tuple[str, ...]:
        """The keys that belong to other losses."""
        own = {"pr": ["noise"], "attack": ["attack"], "verified": ["verifier", "attack"]}
        return tuple(k for k in ("noise", "attack", "verifier") if k not in own[str(self.loss)])

    @property
    def skips_network(self) -> bool:
        return self.wanted and self.alone
