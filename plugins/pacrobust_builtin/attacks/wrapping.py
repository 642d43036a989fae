"""What attacks share that run another attack on a changed view of the model."""

import abc
import contextlib

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Wrapping(pr.Attack):
    """Runs `base` on the model as `view` shows it, and has `base`'s traits and parts."""

    base: pr.Attack = pr.component("attack", "ensemble", "The attack to run.")

    @abc.abstractmethod
    def view(
        self, model: nn.Module, images: Tensor
    ) -> contextlib.AbstractContextManager[nn.Module]:
        """Lend the model that `base` attacks. Afterwards the given one is as it was."""

    @property
    def short_options(self) -> dict[str, object]:
        """A label names the base by its own label."""
        return {"base": self.base}

    @property
    def gives_loss(self) -> bool:  # type: ignore[override]
        return self.base.gives_loss

    @property
    def supports_l1(self) -> bool:  # type: ignore[override]
        return self.base.supports_l1

    @property
    def is_single_step(self) -> bool:
        return self.base.is_single_step

    @property
    def part_names(self) -> tuple[str, ...]:
        return self.base.part_names

    def perturb(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
        objective: pr.Objective | None = None,
        stop_early: bool = False,
    ) -> Tensor:
        with self.view(model, images) as seen:
            return self.base.perturb(
                seen,
                images,
                labels,
                threat,
                generator=generator,
                objective=objective,
                stop_early=stop_early,
            )

    def perturb_in_parts(
        self,
        model: nn.Module,
        images: Tensor,
        labels: Tensor,
        threat: pr.Threat,
        *,
        generator: torch.Generator,
        stop_early: bool = False,
    ) -> tuple[Tensor, Tensor]:
        with self.view(model, images) as seen:
            return self.base.perturb_in_parts(
                seen, images, labels, threat, generator=generator, stop_early=stop_early
            )
