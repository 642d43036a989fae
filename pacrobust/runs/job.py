"""One run under one seed, as executors pass it around. It unpickles without torch."""

from pathlib import Path

import attrs

from pacrobust.config.settings import RunConfig


@attrs.frozen(kw_only=True)
class Job:
    """One run under one seed, checked and ready.

    Attributes:
        suite: The suite's name.
        position: The run's place in the suite, which tables keep.
        fingerprints: Those of all the data that the run sees.
    """

    suite: str
    name: str
    seed: int
    position: int
    config: RunConfig
    folder: Path
    fingerprints: dict[str, str]

    @property
    def title(self) -> str:
        return f"{self.name} seed {self.seed}"
