"""A tracked model with its data and settings, and the measurements of its present weights."""

from typing import Any

import attrs
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pacrobust.config.settings import EvaluateSettings, ProbeSettings, TrainSettings
from pacrobust.core.context import Context
from pacrobust.core.copying import private_copy
from pacrobust.core.dynamics import Dynamics
from pacrobust.core.interfaces import Method
from pacrobust.core.source import SplitSource
from pacrobust.core.splits import Splits
from pacrobust.core.streams import Streams
from pacrobust.core.threat import Threat
from pacrobust.curvature.probing import as_measured, measuring_table, take_probe
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.monitor import Monitor, scored_samples
from pacrobust.evaluation.scoring import Scorer
from pacrobust.loading.examples import Examples
from pacrobust.loading.feeding import feed_of
from pacrobust.loading.module import Adopted, adopt
from pacrobust.results.probe import Probe
from pacrobust.results.score import Score
from pacrobust.tracker.optimizers import parameters_of

Weights = dict[str, Tensor]


@attrs.frozen(kw_only=True, eq=False)
class Subject:
    """Each measurement takes a fresh copy of the model, and frees it after."""

    model: nn.Module
    optimizer: Optimizer
    splits: Splits
    shape: tuple[int, ...]
    threat: Threat
    method: Method
    train: TrainSettings
    probe: ProbeSettings
    evaluate: EvaluateSettings
    seed: int
    device: str | torch.device | None

    def copy(self, weights: Weights | None = None) -> Adopted:
        """Return the model as it is now, or with other weights."""
        examples = Examples(self.splits.test, self.shape)
        trained = parameters_of(self.optimizer)
        adopted = adopt(self.model, examples, self.device, trained=trained)
        if weights is not None:
            inner: Any = adopted.network.module.model
            inner.load_state_dict({**inner.state_dict(), **weights})
        return adopted

    def weights(self) -> Weights:
        """Return the present weights on the host, under their names without any wrapper's."""
        return {
            key: value.detach().cpu().contiguous().clone()
            for key, value in private_copy(self.model).state_dict().items()
            if isinstance(value, Tensor)
        }

    def judge(self, weights: Weights | None = None) -> Judge:
        """Return a judge of the present weights, or of others."""
        network = self.copy(weights).network
        return Judge(network, Streams(self.seed, network.device))

    def monitor(self, device: torch.device) -> Monitor:
        """Return what scores an epoch."""
        return Monitor(self.splits, self.threat, self.evaluate, device)

    def measure(self, dynamics: Dynamics, epoch: int) -> tuple[Probe, dict[str, Any]]:
        """Probe the present weights. Also return the settings that the figures depend on."""
        adopted, settings = self.copy(), self.probe
        feed = feed_of(adopted, self.splits.train, self.method, self.train, self.seed)
        generator, step = feed.streams.on_device("context"), len(dynamics.rates)
        context = Context(threat=self.threat, generator=generator, epoch=epoch, step=step)
        probe = take_probe(adopted.network, self.method, feed, context, dynamics, settings).probe
        return probe, measuring_table(as_measured(settings, adopted.network.device), feed.steps)

    def score(self, weights: Weights | None, epoch: int) -> Score:
        """Run the final attacks and PR."""
        judge = self.judge(weights)
        device = judge.network.device
        scorer = Scorer(
            judge=judge,
            threat=self.threat,
            test=SplitSource(self.splits.test, device),
            train=SplitSource(scored_samples(self.splits, self.evaluate)["train"], device),
        )
        score = scorer.begin(epoch)
        scorer.complete(score, self.evaluate.attacks, self.evaluate.pr)
        return score
