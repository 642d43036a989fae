"""The certified loss, and its mean over drawn networks."""

import contextlib
from collections.abc import Iterator

import attrs
import torch
from torch import Tensor

from pacrobust.certificates.gaussian import Gaussian, assign, random_weights
from pacrobust.certificates.journal import Journal
from pacrobust.certificates.task import CertificateTask
from pacrobust.core.batch import Batch
from pacrobust.core.contract import checked_points
from pacrobust.core.network import Network
from pacrobust.core.precision import true_float32
from pacrobust.core.source import SplitSource
from pacrobust.errors import DivergedError, InputError
from pacrobust.evaluation.passes import BATCH_SIZE

_BLOCK = 100
_AUDIT_EVERY = 25


@attrs.frozen(eq=False)
class Scored:
    """Images to score, and a flag for each that counts as an error whatever the network says."""

    source: SplitSource
    forfeited: Tensor | None = None


class ErrorCounter:
    """Scores weights in a private float32 copy of the prior's network, in eval mode.

    Only the vector that KL covers ever enters that copy. So nothing else that training on the
    certified images changes, be it batch-norm statistics or a layer's own memory, can count.
    """

    def __init__(self, prior: Network, task: CertificateTask) -> None:
        self._prior, self._task = prior, task
        self._network = prior.measuring_copy()
        self._weights = list(random_weights(self._network).values())
        self._network.requires_grad_(False)

    def errors(
        self, weights: Tensor, batch: Batch, generator: torch.Generator, *, audit: bool = False
    ) -> Tensor:
        """Flag the images that these weights misclassify, either clean or perturbed.

        `audit` asks a loss that rests on a proof to test that proof.
        """
        assign(self._weights, weights)
        return self._broken(batch, generator)

    def rough_errors(self, weights: Tensor, batch: Batch, generator: torch.Generator) -> Tensor:
        """Flag the errors well enough to steer training. They enter no bound."""
        return self.errors(weights, batch, generator)

    def sampled_risk(
        self, posterior: Gaussian, images: Scored, draws: int, journal: Journal, key: str
    ) -> float:
        """Return the mean error of independent draws, each on a batch drawn for it alone."""
        streams, size = self._task.streams, self._task.settings.draw_size
        # No two posteriors share their draws, so tuning one cannot fit the draws of the next.
        stream = (key, posterior.fingerprint())
        saved = journal.load("-".join(stream)) or {"done": 0, "errors": 0}
        done, errors = saved["done"], saved["errors"]
        while done < draws:
            order, noise = streams.on_host("order", *stream, done), streams.on_device(*stream, done)
            with self.scoring(*stream, done):
                for _ in range(min(_BLOCK, draws - done)):
                    batch = images.source.draw(size, order)
                    errors += self._count(posterior.sample(noise), batch, images, noise, done)
                    done += 1
                    journal.progress.tick()
            journal.save("-".join(stream), {"done": done, "errors": errors}, final=done == draws)
        return float(errors / (draws * size))

    def count_errors(self, weights: Tensor, images: Scored, journal: Journal) -> int:
        """Return one network's errors on all the images, each perturbed once."""
        errors, generator = 0, self._task.streams.on_device("prior's errors")
        with self.scoring("prior's errors"):
            for done, batch in enumerate(images.source.in_order(BATCH_SIZE)):
                errors += self._count(weights, batch, images, generator, done)
                journal.progress.tick()
        return errors

    @contextlib.contextmanager
    def scoring(self, *key: str | int) -> Iterator[None]:
        """Set the modes that `errors` runs in, and check that the network learnt nothing."""
        with (
            torch.enable_grad(),
            true_float32(self._network.device),
            self._task.streams.as_global("referee", *key),
        ):
            yield
        now = dict(self._network.module.named_buffers())
        for name, before in self._prior.module.named_buffers():
            if not torch.equal(before, now[name]):
                raise InputError(
                    f"'{name}' changed while the model was scored, so it learns from the certified "
                    "images outside KL. The model must keep still in eval mode, and an attack must "
                    "leave it in eval mode."
                )

    def check(self) -> None:
        """Refuse a model whose answer for one image depends on the others in its batch."""
        spec, device = self._task.spec, self._network.device
        shape = (4, spec.channels, spec.height, spec.width)
        first = torch.rand(shape, generator=self._task.streams.on_host("independence")).to(device)
        answers = []
        for images in (first, torch.cat([first[:1], first[1:] / 4])):
            with self.scoring("independence"), torch.no_grad():
                answers.append(self._logits(images.clone())[0])
        if (answers[0] - answers[1]).abs().max() > 1e-5 * answers[0].abs().max():
            raise InputError(
                "In eval mode the model's answer for one image depends on the rest of its batch, "
                "so its errors are not independent and cannot be certified. Batch norm needs "
                "track_running_stats=True."
            )

    def _count(
        self, weights: Tensor, batch: Batch, images: Scored, generator: torch.Generator, done: int
    ) -> int:
        wrong = self.errors(weights, batch, generator, audit=done % _AUDIT_EVERY == 0)
        if images.forfeited is not None:
            wrong = wrong | images.forfeited[batch.indices]
        return int(wrong.sum())

    def _broken(self, batch: Batch, generator: torch.Generator) -> Tensor:
        attack, threat = self._task.perturbation, self._task.threat
        wrong = self._wrong(batch.images.clone(), batch.labels)
        points = attack.perturb(
            self._network,
            batch.images.clone(),
            batch.labels.clone(),
            threat,
            generator=generator,
            stop_early=True,
        )
        points = checked_points(attack, points, batch.images, threat)
        return wrong | self._wrong(points, batch.labels)

    @torch.no_grad()
    def _wrong(self, points: Tensor, labels: Tensor) -> Tensor:
        return self._logits(points).argmax(1) != labels

    def _logits(self, points: Tensor) -> Tensor:
        logits: Tensor = self._network(points)
        if not torch.isfinite(logits).all():
            raise DivergedError("A network gave logits that are not finite.")
        return logits
