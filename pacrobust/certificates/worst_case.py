"""The loss `verified`: an image is an error unless a verifier proves it robust.

The theorem is applied to the true worst-case loss, a fixed function of the weights and one image.
The verifier only enters the count of errors, which it can raise and never lower, and the bound
rises with that count. So it must be sound and nothing more: it may have a time limit, be random,
or do better in one batch than in another.
"""

import torch
from torch import Tensor

from pacrobust.certificates.gaussian import assign
from pacrobust.certificates.risk import ErrorCounter
from pacrobust.certificates.task import CertificateTask
from pacrobust.config.describe import name_of
from pacrobust.config.norms import norm_symbol
from pacrobust.core.batch import Batch
from pacrobust.core.network import Network
from pacrobust.core.source import SplitSource
from pacrobust.core.verifier import Verifier
from pacrobust.errors import InputError, PacrobustError
from pacrobust.evaluation.passes import Passes
from pacrobust.evaluation.proofs import take_proof, unsound
from pacrobust.evaluation.prover import require_verifiable

_ATTACK_COST = 30
"""About how many forward passes PGD-10 takes. It goes before a verifier that takes more."""


def counter_for(prior: Network, task: CertificateTask) -> ErrorCounter:
    """Return what counts the errors of this task's loss."""
    return (WorstCaseCounter if task.settings.loss == "verified" else ErrorCounter)(prior, task)


class WorstCaseCounter(ErrorCounter):
    """Counts the images that are misclassified, or that the verifier fails to prove."""

    def errors(
        self, weights: Tensor, batch: Batch, generator: torch.Generator, *, audit: bool = False
    ) -> Tensor:
        """In an audit the images are attacked, and the verifier gets the broken ones too."""
        assign(self._weights, weights)
        drawn = self._vector()
        if audit or self._is_costly:
            broken = self._broken(batch, generator)
        else:
            broken = self._wrong(batch.images.clone(), batch.labels)
        tried, verified = ~broken | audit, torch.zeros_like(broken)
        if tried.any():
            verified[tried] = self._verified(batch.images[tried], batch.labels[tried], generator)
        if not torch.equal(self._vector(), drawn):
            raise PacrobustError(
                f"The weights changed while the verifier '{name_of(self._verifier)}' ran, so its "
                "proof is not about the drawn network. It must leave the model as it is."
            )
        if count := int((verified & broken).sum()):
            raise unsound(self._verifier, count, "a network of the certificate was attacked")
        return ~verified

    def rough_errors(self, weights: Tensor, batch: Batch, generator: torch.Generator) -> Tensor:
        """The attack stands in for a verifier that costs more."""
        return (super().errors if self._is_costly else self.errors)(weights, batch, generator)

    def check(self) -> None:
        """Also refuse a verifier that proves nothing of this network in this norm."""
        verifier, norm = self._verifier, self._task.threat.norm
        name = name_of(verifier)
        if verifier.is_smoothing or verifier.failure_chance:
            raise InputError(
                f"certify.verifier: '{name}' is about a smoothed classifier, or may be wrong by "
                "chance, so it does not bound a drawn network's worst case. Use one such as ibp."
            )
        if norm not in verifier.norms:
            known = " and ".join(map(norm_symbol, verifier.norms))
            raise InputError(
                f"certify.verifier: '{name}' has no proof for {norm_symbol(norm)}, only for "
                f"{known}. Change the verifier or the norm."
            )
        super().check()
        passes = Passes(self._prior.measuring_copy(), self._task.streams)
        source = SplitSource(self._task.images, self._prior.device, resident=False)
        require_verifiable(passes, source, verifier)

    @property
    def _verifier(self) -> Verifier:
        verifier: Verifier = self._task.settings.verifier
        return verifier

    @property
    def _is_costly(self) -> bool:
        return self._verifier.cost > _ATTACK_COST

    def _verified(self, images: Tensor, labels: Tensor, generator: torch.Generator) -> Tensor:
        verifier, threat = self._verifier, self._task.threat
        proof = take_proof(verifier, self._network, images, labels, threat, generator)
        if proof.counterexamples is not None:
            refuted = proof.verified & self._wrong(proof.counterexamples, labels)
            if count := int(refuted.sum()):
                raise unsound(verifier, count, "by its own counterexamples")
        return proof.verified

    def _vector(self) -> Tensor:
        return torch.cat([each.reshape(-1) for each in self._weights])
