"""A certificate with all its inputs, and the sentence that it guarantees."""

import decimal
from typing import Literal

import attrs

from pacrobust.results.score import describe_threat


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Certificate:
    """A bound on the error of a randomised network, which holds with a stated probability.

    Attributes:
        name: Names the certificate, and the file of its posterior.
        bound: The guaranteed error.
        confidence: 1 − δ − δ′.
        loss: "pr" for the error under random noise, "attack" for that under an attack, and
            "verified" for the worst case.
        perturbation: The noise, the attack or the worst case, in words.
        verifier: For the worst case, the verifier. Each image that it did not prove counts as an
            error in the figures below.
        norm: The norm of the ball that it stays in.
        radius: That ball's radius.
        model: The architecture, in words.
        method: What trained the posterior, in words.
        prior: Whether the prior is centred on an initialisation or on trained weights.
        origin: Where that centre comes from, in words.
        proviso: What the guarantee rests on that could not be checked; often nothing.
        prior_std: The prior's standard deviation in each weight.
        priors: J, the number of settings that this one was chosen from.
        parameters: How many weights are random.
        kl: KL(posterior‖prior), in nats.
        examples: n, the number of certified images.
        images: Which images those are, in words.
        fingerprint: A hash of them.
        copies: How many of them equal an image that the prior saw. They count as errors.
        draws: N, the number of networks drawn.
        draw_size: The images that each was scored on.
        sampled_risk: Their mean error.
        training_risk: That mean, raised to allow for its sampling.
        delta: δ, the failure probability over the sample of images.
        sampling_delta: δ′, the failure probability of the Monte Carlo estimate.
        prior_errors: The mistakes of a trained prior's own network on the certified images.
        prior_bound: The Clopper-Pearson bound on that network's error.
        test_risk: The randomised network's mean error on test images. It is no guarantee.
        test_examples: The number of those images.
        seed: The seed of all randomness.
        settings: Every setting, as JSON.
        environment: The versions and the hardware, as JSON.
        posterior: A hash of the posterior's tensors.
        seconds: How long it took.
    """

    name: str
    bound: float
    confidence: float
    loss: Literal["pr", "attack", "verified"]
    perturbation: str
    verifier: str | None = None
    norm: str
    radius: float
    model: str
    method: str
    prior: Literal["initial", "trained"]
    origin: str
    proviso: str
    prior_std: float
    priors: int
    parameters: int
    kl: float
    examples: int
    images: str
    fingerprint: str
    copies: int
    draws: int
    draw_size: int
    sampled_risk: float
    training_risk: float
    delta: float
    sampling_delta: float
    prior_errors: int | None = None
    prior_bound: float | None = None
    test_risk: float | None = None
    test_examples: int | None = None
    seed: int
    settings: str
    environment: str
    posterior: str
    seconds: float

    @property
    def sentence(self) -> str:
        """What is guaranteed, for which network, with what probability."""
        ball, ending = describe_threat(self.norm, self.radius), ""
        if self.loss == "verified":
            how = (
                f"under the worst perturbation within {ball} and the pixel range, even one chosen "
                "with the drawn weights in view"
            )
            ending = f" (in exact arithmetic, up to how the verifier {self.verifier} rounds)"
        else:
            how = "after one draw of" if self.loss == "pr" else "under the attack"
            how += f" {self.perturbation} within {ball}"
        ending += f", provided that {self.proviso}" if self.proviso else ""
        return (
            f"With probability at least {self._percent} over the {self.examples:,} {self.images} "
            f"and the {self.draws:,} weight draws, the randomised network {self.name} "
            f"({self.model}, drawn anew for each image) misclassifies a new image from their "
            f"distribution, either clean or {how}, with probability at most "
            f"{rounded_up(self.bound)}{ending}."
        )

    def record(self) -> "Certificate":
        """Return the figures alone, without whatever a subclass holds."""
        return Certificate(**{name: getattr(self, name) for name in attrs.fields_dict(Certificate)})

    def __repr__(self) -> str:
        inputs = f"Sampled training error {self.sampled_risk:.4f}, KL {self.kl:,.1f}"
        if self.test_risk is not None:
            inputs += f", error on {self.test_examples:,} test images {self.test_risk:.4f}"
        chosen = f", one of {self.priors:,} settings" if self.priors > 1 else ""
        lines = [self.sentence, f"{inputs}. The prior is {self.origin}{chosen}."]
        if self.verifier:
            lines.append(f"Each image that {self.verifier} did not prove counts as an error.")
        if self.prior_bound is not None:
            worst = " in the worst case" if self.verifier else ""
            tighter = ", which is tighter" if self.prior_bound < self.bound else ""
            lines.append(
                f"Separately, with probability {self._percent}, the prior's own fixed network "
                f"errs{worst} with probability at most {rounded_up(self.prior_bound)}{tighter} "
                f"(Clopper-Pearson; {self.prior_errors:,} errors in {self.examples:,})."
            )
        if self.copies:
            lines.append(
                f"{self.copies} images equal ones that the prior saw, and count as errors."
            )
        if self.bound > 0.9999:
            hint = " Train it with a certified method, such as ibp, whose ramp ends in time."
            lines.append("This certificate is vacuous." + hint * bool(self.verifier))
        return "\n  ".join(lines)

    @property
    def _percent(self) -> str:
        return f"{(decimal.Decimal(repr(self.confidence)) * 100).normalize():f}%"


def rounded_up(bound: float) -> str:
    """Format a bound to four places, never below its value."""
    return str(decimal.Decimal(bound).quantize(decimal.Decimal("0.0001"), decimal.ROUND_CEILING))
