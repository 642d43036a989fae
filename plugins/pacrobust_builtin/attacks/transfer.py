"""A transfer attack: points that are crafted on another network (Papernot et al., 2017)."""

import functools
import hashlib
from pathlib import Path
from typing import ClassVar

import attrs
import torch
from torch import Tensor, nn

import pacrobust as pr


@attrs.frozen(kw_only=True)
class Transfer(pr.Attack):
    """Runs `base` to its end on the source network. It takes no gradient of the target."""

    is_baseline: ClassVar[bool] = True

    source: Path | nn.Module = pr.option(
        doc="A finished run's folder; from Python also a module, from images in [0, 1] to logits."
    )
    weights: str = pr.option("last", "Which of that run's weights: last, best, epoch-99 and so on.")
    base: pr.Attack = pr.component(
        "attack", {"name": "pgd", "steps": 20}, "The attack that crafts the points on the source."
    )
    fingerprint: str | None = pr.option(
        None, "A hash of the run's weights file; any other file is refused. Unset: the present one."
    )

    def __attrs_post_init__(self) -> None:
        if not self.base.gives_loss:
            raise pr.InputError(
                "This base stops at the source's boundary and leaves resisting images unperturbed, "
                "so little would transfer. Use pgd or apgd."
            )
        if isinstance(self.source, nn.Module):
            if self.weights != "last" or self.fingerprint:
                raise pr.InputError("A module is used as it is. Leave out weights and fingerprint.")
            return
        # A stored run must open even when its source is gone, so that is refused only in `perturb`.
        object.__setattr__(self, "source", Path(self.source).expanduser().absolute())
        object.__setattr__(self, "fingerprint", self.fingerprint or self._present_fingerprint())

    @property
    def short_options(self) -> dict[str, object]:
        """What its label shows in place of a whole table and a whole path."""
        folder = {} if isinstance(self.source, nn.Module) else {"source": self.source.name}
        return {"base": self.base, **folder}

    @property
    def unknown_options(self) -> tuple[str, ...]:
        """With the source gone, a stored outcome counts whichever weights it came from."""
        return () if self.fingerprint else ("fingerprint",)

    @property
    def supports_l1(self) -> bool:  # type: ignore[override]
        return self.base.supports_l1

    def check_classes(self, classes: tuple[str, ...]) -> None:
        """Refuse a run that was trained on other classes. A user's own classes are only numbers."""
        if isinstance(self.source, nn.Module):
            return
        own = tuple(self._run(self.source).provenance["classes"])
        _check_count(len(own), len(classes))
        if own != classes and tuple(map(str, range(len(own)))) not in (own, classes):
            label = next(i for i, name in enumerate(own) if name != classes[i])
            raise pr.InputError(
                f"The source's class {label} is '{own[label]}', and the target's is "
                f"'{classes[label]}'. Choose a source that was trained on the same classes."
            )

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
        if objective is not None:
            raise pr.InputError("transfer takes no objective. Train with pgd or apgd instead.")
        source = self._network(images)
        with torch.no_grad():
            _check_count(source(images[:2]).shape[1], model(images[:2]).shape[1])
        # Never early: a point just across the source's boundary rarely crosses the target's.
        return self.base.perturb(source, images, labels, threat, generator=generator)

    def _network(self, images: Tensor) -> nn.Module:
        if not isinstance(self.source, nn.Module):
            self._run(self.source)
        try:
            network = pr.load_network(self.source, images, self.weights)
        except pr.InputError as error:
            raise pr.InputError(f"The source of transfer cannot be used. {error}") from error
        if (present := self._present_fingerprint()) != self.fingerprint:
            raise pr.InputError(
                f"The weights in {self.source} have the fingerprint {present}, not "
                f"{self.fingerprint}. Restore them, or name the attack anew without a fingerprint."
            )
        return network

    def _present_fingerprint(self) -> str | None:
        if isinstance(self.source, nn.Module):
            return None
        file = self.source / f"{self.weights}.safetensors"
        try:
            status = file.stat()
            return _digest(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except (OSError, ValueError):
            return None

    @staticmethod
    def _run(folder: Path) -> pr.Run:
        if not (folder / "results.h5").is_file():
            raise pr.InputError(
                f"The source of transfer, {folder}, is not a run's folder. Train that run first, "
                "and name its own folder, such as runs/quickstart/standard-seed0."
            )
        (run,) = pr.load(folder / "results.h5").values()
        if run.status not in ("finished", "diverged"):
            raise pr.InputError(
                f"The source of transfer, {folder}, is {run.status}, so its weights may change. "
                "Complete it first."
            )
        return run


def _check_count(source: int, target: int) -> None:
    if source != target:
        raise pr.InputError(
            f"The source of transfer has {source} classes, and the target {target}. Choose a "
            "source that was trained on the same classes."
        )


@functools.lru_cache(maxsize=64)
def _digest(file: Path, *_state: int) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:12]
