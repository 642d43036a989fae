"""The kind of component that adds numbers to a run."""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from pacrobust.config.options import option
from pacrobust.core.snapshot import Snapshot
from pacrobust.results.measurement import Output


@attrs.frozen(kw_only=True)
class Measurement(abc.ABC):
    """Turns a snapshot into numbers, which the engine stores, plots, tabulates and exports.

    It is no part of a run's identity. If it fails, the run gets a note and goes on.

    Attributes:
        outputs: What `measure` returns.
    """

    component_kind: ClassVar[str] = "measurement"
    outputs: ClassVar[tuple[Output, ...]] = ()

    every: int = option(
        1, "Measure every so many epochs, and the last. 0: only the final weights.", at_least=0
    )

    @abc.abstractmethod
    def measure(self, snapshot: Snapshot) -> Mapping[str, Any]:
        """Return each output by its name. The snapshot's network is a copy, free to change.

        An output is a number. One with an axis is a vector, or a mapping from names to numbers.
        """
