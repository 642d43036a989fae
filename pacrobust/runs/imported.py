"""A results folder for weights that were trained elsewhere."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np
from torch import nn

from pacrobust.config.describe import to_table, weights_fingerprint
from pacrobust.config.settings import EvaluateSettings
from pacrobust.config.values import to_path
from pacrobust.core.copying import unwrapped
from pacrobust.core.data import Normalization
from pacrobust.core.environment import environment
from pacrobust.core.progress import Progress
from pacrobust.core.snapshot import Snapshot
from pacrobust.core.source import SplitSource
from pacrobust.errors import InputError
from pacrobust.evaluation.judge import Judge
from pacrobust.loading.target import Target
from pacrobust.measuring.refutation import withdrawing
from pacrobust.measuring.scores import as_asked, score_snapshot
from pacrobust.results import store
from pacrobust.results.run import Run
from pacrobust.results.score import Score
from pacrobust.runs.changes import record_scoring_code
from pacrobust.storage import checkpoint
from pacrobust.storage.folder import folder_name
from pacrobust.storage.lock import locked

_WEIGHTS = "last"
_ROUNDING = 1e-3
_REMEDY = "Use another name, or another folder."


@attrs.frozen(eq=False)
class Imported:
    """Where the results of such weights go, and the empty run that stands for them."""

    folder: Path
    run: Run

    @classmethod
    def of_file(cls, target: Target, out: Path, name: str | None) -> Self:
        """Describe a file of weights, by default under the file's name."""
        tables = {"model": target.model_table, "dataset": to_table(target.config.dataset)}
        plain = json.loads(json.dumps(tables, default=str))
        return cls._of(target.snapshot, out, target.path.stem if name is None else name, plain)

    @classmethod
    def of_module(
        cls, model: nn.Module, snapshot: Snapshot, out: object, name: str | None, dataset: str
    ) -> Self:
        """Describe a user's module, by default under the name of its class."""
        kind = type(unwrapped(model)).__name__
        tables = {"model": {"name": kind}, "dataset": {"name": str(dataset)}}
        return cls._of(snapshot, to_path(out), kind if name is None else name, tables)

    @classmethod
    def _of(cls, snapshot: Snapshot, out: Path, name: str, tables: dict[str, Any]) -> Self:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(f"A name in reports must be printable text, not {name!r}.")
        if _holds_run(out.expanduser()):
            raise InputError(
                f"{out} is one run's own folder. Save to a folder of runs, such as "
                f"{out.expanduser().resolve().parent}."
            )
        network, splits, seed = snapshot.network, snapshot.splits, snapshot.streams.seed
        # With the seed in here, one network under several seeds is not pooled like several.
        weights = weights_fingerprint(network.model.state_dict())
        fingerprints = {"weights": weights, "seed": str(seed)}
        fingerprints |= {"test": splits.test.fingerprint()} if len(splits.test) else {}
        provenance = environment(network.device) | {
            "imported": True,
            "suite": out.resolve().name,
            "position": 0,
            "precision": "float32",
            "parameters": sum(weight.numel() for weight in network.parameters()),
            "normalization": attrs.asdict(network.normalization),
            "classes": list(splits.data.classes),
            "sizes": {"test": len(splits.test)},
            "fingerprints": fingerprints,
        }
        config: dict[str, Any] = tables | {"method": {}, "threat": {}, "train": {}}
        run = Run(name=name, seed=seed, config=config, provenance=provenance, status="finished")
        return cls(out.expanduser() / folder_name(name, seed), run)

    @contextlib.contextmanager
    def amending(self) -> Iterator[Run]:
        """Hold the folder's lock, yield its results, and write them unless the block raises."""
        with locked(self.folder):
            run = self._current()
            save = functools.partial(store.write_run, self.folder, run)
            with withdrawing(run, save):
                yield run
            save()

    def stored_score(self) -> Score | None:
        """Return the score that the folder holds now, without taking its lock."""
        return self._current().evaluation.get(_WEIGHTS)

    def add_score(
        self,
        snapshot: Snapshot,
        settings: EvaluateSettings,
        progress: Progress,
        after_clean: Callable[[Score], None] = lambda _: None,
    ) -> Score:
        """Add what the stored score lacks, and return it under the snapshot's threat."""
        with self.amending() as run:
            held = self._held_score(run, snapshot)
            record_scoring_code(self.folder, run, settings)
            score = score_snapshot(snapshot, settings, progress, held=held, after_clean=after_clean)
            run.evaluation[_WEIGHTS] = score
        return as_asked(score, snapshot)

    def _held_score(self, run: Run, snapshot: Snapshot) -> Score | None:
        """Return the stored score, once it is clear that the model's code still answers alike."""
        held = run.evaluation.get(_WEIGHTS)
        if held:
            source = SplitSource(snapshot.splits.test, snapshot.network.device)
            now = Judge(snapshot.network, snapshot.streams).clean(source).loss
            if not np.allclose(now, held.clean.loss, _ROUNDING, _ROUNDING, equal_nan=True):
                raise InputError(
                    f"{self.folder} holds these weights, but their model answered differently "
                    f"then. {_REMEDY}"
                )
        return held

    def _current(self) -> Run:
        return self._same(store.read_run(self.folder)) if _holds_run(self.folder) else self.run

    def _same(self, stored: Run) -> Run:
        if not stored.is_imported:
            raise InputError(f"{self.folder} holds a trained run. {_REMEDY}")
        ours, theirs = self.run.provenance, stored.provenance
        normalization = Normalization(**ours["normalization"])
        old, new = theirs["fingerprints"], ours["fingerprints"]
        for what, differs in (
            ("other weights", old["weights"] != new["weights"]),
            ("another normalisation", Normalization(**theirs["normalization"]) != normalization),
            ("another model", stored.config["model"] != self.run.config["model"]),
            ("other test images", len({each["test"] for each in (old, new) if "test" in each}) > 1),
        ):
            if differs:
                raise InputError(f"{self.folder} holds the results of {what}. {_REMEDY}")
        if "test" not in old:
            theirs |= {key: ours[key] for key in ("fingerprints", "sizes")}
        return stored


def _holds_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in (store.FILE_NAME, checkpoint.FILE_NAME))
