"""From a task to its certificate: separate, fix the prior, fit, freeze, sample, bound."""

import json
import time
from typing import Any

import attrs
import torch

from pacrobust import theory
from pacrobust.certificates.certified import Certified
from pacrobust.certificates.fitting import Fitter
from pacrobust.certificates.gaussian import Gaussian, random_weights
from pacrobust.certificates.journal import Journal
from pacrobust.certificates.priors import train_prior, with_method_weights
from pacrobust.certificates.risk import Scored
from pacrobust.certificates.separation import Separated, separate
from pacrobust.certificates.task import CertificateTask, certificate_name, short_hash
from pacrobust.certificates.worst_case import counter_for
from pacrobust.config.certify import CertifySettings
from pacrobust.config.describe import label_of, to_table
from pacrobust.core.network import Network
from pacrobust.core.source import SplitSource
from pacrobust.errors import DivergedError, InputError, PacrobustError
from pacrobust.evaluation.passes import BATCH_SIZE

_SAMPLING_SHARE = 0.2
_TEST_SHARE = 0.2
_TIMED_DRAWS = 5


def check_network(task: CertificateTask, network: Network) -> None:
    """Refuse a network that no certificate can cover."""
    if not random_weights(network):
        raise InputError("The model has no weights to randomise. Call requires_grad_(True) on it.")
    if narrow := {w.dtype for w in network.parameters()} - {torch.float32, torch.float64}:
        raise InputError(f"A posterior cannot be held in {narrow.pop()}. Use a float32 model.")
    try:
        counter_for(with_method_weights(task, network), task).check()
    except DivergedError as error:
        raise InputError(f"{error} Check the model and its weights for NaN.") from error


def drawing_seconds(task: CertificateTask, network: Network) -> float:
    """Estimate how long the draws take, from a few on images that this network gets right."""
    source = SplitSource(task.images, network.device, resident=False)
    batch = source.draw(task.settings.draw_size, task.streams.on_host("timing"))
    counter, gaussian = counter_for(network, task), Gaussian.around(network, task.prior_std)
    generator, seconds = task.streams.on_device("timing"), []
    with counter.scoring("timing"):
        batch = attrs.evolve(batch, labels=network.measuring_copy()(batch.images).argmax(1))
        for _ in range(_TIMED_DRAWS):
            started = time.perf_counter()
            gaussian.sample(generator)
            counter.errors(gaussian.mean, batch, generator).cpu()
            seconds.append(time.perf_counter() - started)
    return min(seconds) * task.settings.draws * (1 + _TEST_SHARE)


def name_outside_runs(task: CertificateTask, start: Network) -> str:
    """Name a certificate that no run's folder ties to its weights, its images and its seed."""
    weights = Gaussian.around(start, 1).fingerprint() if random_weights(start) else ""
    more = (weights, start.normalization, task.images.fingerprint(), task.streams.seed, task.train)
    return certificate_name(task.settings, task.method, task.threat, *more)


def issue(task: CertificateTask, start: Network, name: str, journal: Journal) -> Certified:
    """Return the task's certificate, for a prior that begins at this network."""
    started = time.perf_counter()
    images = separate(task)
    check_network(task, start)
    start = with_method_weights(task, start)
    try:
        trains = task.settings.prior == "trained"
        centre = train_prior(task, start, images.for_prior, journal) if trains else start
        figures = _Measurement(task, centre.measuring_copy(), images, journal).figures(name)
    except DivergedError as error:
        # A divergence of the certificate must not be recorded as one of the run's own network.
        raise PacrobustError(
            f"There is no certificate. {error} Lower the certificate's lr or prior_std, or check "
            "the method's loss."
        ) from error
    seconds = time.perf_counter() - started
    return Certified(name=name, seconds=seconds, **_inputs(task, images), **figures)


class _Measurement:
    def __init__(
        self, task: CertificateTask, centre: Network, images: Separated, journal: Journal
    ) -> None:
        self.task, self.centre, self.journal = task, centre, journal
        self.prior = Gaussian.around(centre, task.prior_std)
        self.counter = counter_for(centre, task)
        source = SplitSource(images.certified, centre.device)
        self.images = Scored(source, torch.from_numpy(images.copies).to(centre.device))

    def figures(self, name: str) -> dict[str, Any]:
        settings, source, journal = self.task.settings, self.images.source, self.journal
        key = f"{name}-{short_hash(self.prior.fingerprint(), source.split.fingerprint())}"
        posterior = Fitter(self.task, self.centre, self.prior, source).fit(journal, key)
        with journal.progress.stage("drawing networks", settings.draws):
            risk = self.counter.sampled_risk(posterior, self.images, settings.draws, journal, key)
        failure = 1 - settings.confidence
        inputs: dict[str, Any] = {
            "kl": posterior.kl(self.prior),
            "examples": len(source),
            "draws": settings.draws,
            "priors": settings.priors,
            "delta": float(f"{(1 - _SAMPLING_SHARE) * failure:.14g}"),
            "sampling_delta": float(f"{_SAMPLING_SHARE * failure:.14g}"),
        }
        bound = theory.maurer_bound(risk, **inputs)
        return {
            "bound": bound.risk,
            "sampled_risk": risk,
            "training_risk": bound.training_risk,
            "parameters": len(posterior.mean),
            "posterior": posterior.fingerprint(),
            "network": self.centre,
            "gaussian": posterior,
            **inputs,
            **self._prior_bound(),
            **self._test_risk(posterior, key),
        }

    def _prior_bound(self) -> dict[str, Any]:
        settings, source = self.task.settings, self.images.source
        if not self.task.prior_has_learnt:
            return {}
        with self.journal.progress.stage("the prior's own errors", source.steps(BATCH_SIZE)):
            errors = self.counter.count_errors(self.prior.mean, self.images, self.journal)
        confidence = 1 - (1 - settings.confidence) / settings.priors
        bound = 1.0
        if confidence < 1:
            bound = float(theory.clopper_pearson_upper(errors, len(source), confidence=confidence))
        return {"prior_errors": errors, "prior_bound": bound}

    def _test_risk(self, posterior: Gaussian, key: str) -> dict[str, Any]:
        if self.task.test is None:
            return {}
        draws = max(1, round(_TEST_SHARE * self.task.settings.draws))
        test = Scored(SplitSource(self.task.test, self.centre.device))
        with self.journal.progress.stage("test error", draws):
            risk = self.counter.sampled_risk(posterior, test, draws, self.journal, f"{key}-test")
        return {"test_risk": risk, "test_examples": len(test.source)}


def _inputs(task: CertificateTask, images: Separated) -> dict[str, Any]:
    settings = task.settings
    share = len(images.for_prior)
    filled = attrs.evolve(
        settings, method=task.method, prior_std=task.prior_std, **attrs.asdict(task.threat)
    )
    table = to_table(filled) | task.identity
    grouped = images.certified.groups is not None
    return {
        "confidence": settings.confidence,
        "loss": settings.loss,
        "perturbation": _describe(task),
        "verifier": label_of(settings.verifier) if settings.loss == "verified" else None,
        "norm": task.threat.norm,
        "radius": task.threat.radius,
        "model": task.model,
        "method": label_of(task.method),
        "prior": "trained" if task.prior_has_learnt else "initial",
        "origin": task.start_name + (f", trained on {share:,} other images" if share else ""),
        "proviso": " and that ".join(task.provisos),
        "prior_std": task.prior_std,
        "images": task.images_name + (", one of each group," if grouped else ""),
        "fingerprint": images.certified.fingerprint(),
        "copies": int(images.copies.sum()),
        "draw_size": settings.draw_size,
        "seed": task.streams.seed,
        "settings": json.dumps(
            table | ({"train": to_table(task.train)} if settings.prior == "trained" else {})
        ),
        "environment": json.dumps(task.environment),
    }


def _describe(task: CertificateTask) -> str:
    """Name what defines the loss. So a default distribution of noise shows too."""
    if task.settings.loss == "verified":
        return f"worst case, by {label_of(task.settings.verifier)}"
    label, distribution = label_of(task.perturbation), task.perturbation.noise_name
    if task.settings.loss == "attack":
        return label
    options = [word for word in label.split(" ") if word != f"distribution={distribution}"]
    plain = options == [label_of(CertifySettings().noise)]
    return f"{distribution} noise{'' if plain else ' (' + ' '.join(options) + ')'}".strip()
