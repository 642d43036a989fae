"""Filling a transfer matrix: each source is attacked once, and each target saves its row."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import attrs
import torch

from pacrobust.core.data import Split
from pacrobust.core.progress import Progress
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.passes import BATCH_SIZE
from pacrobust.evaluation.transfer import craft, survivors
from pacrobust.loading.request import Request
from pacrobust.loading.run import open_run
from pacrobust.runs.saving import amending
from pacrobust.runs.transfer_plan import Matrix, Member

# Saving a target rewrites its checkpoint, so it meets as many sources at once as fit in this.
_SCRATCH_BYTES = 1 << 30


@attrs.frozen(kw_only=True, eq=False)
class MatrixRun:
    """Adds whatever a matrix lacks. One network is open at a time, and the points wait on disk."""

    matrix: Matrix
    data: str | os.PathLike[str] | None
    device: str | torch.device | None
    progress: Progress

    def complete(self) -> None:
        """Craft and judge in rounds. An interruption loses at most the round's points."""
        lacking = {target: self.matrix.lacking(target) for target in self.matrix.members}
        wanted = set[str]().union(*lacking.values())
        unique = {each.fingerprint: each for each in self.matrix.members}
        waiting = [each for each in unique.values() if each.fingerprint in wanted]
        while waiting:
            with tempfile.TemporaryDirectory(prefix="pacrobust-") as scratch:
                files: dict[Member, Path] = {}
                while waiting and sum(f.stat().st_size for f in files.values()) < _SCRATCH_BYTES:
                    source = waiting.pop(0)
                    files[source] = Path(scratch, source.fingerprint)
                    self._craft(source, files[source])
                for target, missing in lacking.items():
                    if new := {s: file for s, file in files.items() if s.fingerprint in missing}:
                        self._judge(target, new)

    def _craft(self, source: Member, file: Path) -> None:
        with self._opened(source, f"crafting on {source.name}", 1) as (judge, images):
            craft(judge, images, self.matrix.attack, self.matrix.threat, file)

    def _judge(self, target: Member, files: dict[Member, Path]) -> None:
        weights = self.matrix.weights
        clean = target.run.evaluation[weights].clean.correct
        with self._opened(target, f"judging {target.name}", len(files)) as (judge, images):
            found = {s: survivors(judge, images, file, clean) for s, file in files.items()}
        with amending(target.folder) as run:
            key, row = self.matrix.row_of(target, run)
            for source, correct in found.items():
                if source.fingerprint not in row.by_source:
                    row = row.with_source(source.fingerprint, source.name, correct)
            run.evaluation[weights].transfer[key] = row

    @contextlib.contextmanager
    def _opened(self, member: Member, title: str, passes: int) -> Iterator[tuple[Judge, Split]]:
        request = Request(member.folder, self.matrix.weights, data=self.data, device=self.device)
        target = open_run(request)
        snapshot = target.snapshot
        batches = -(-len(snapshot.splits.test) // BATCH_SIZE)
        with target.kernels(), self.progress.stage(title, passes * batches):
            yield (
                Judge(snapshot.network, snapshot.streams, self.progress.tick),
                snapshot.splits.test,
            )
