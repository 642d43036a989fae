"""What one check is given."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs
import torch

from pacrobust.core.data import Spec
from pacrobust.core.streams import Streams

T = TypeVar("T")

CPU = torch.device("cpu")
STREAMS = Streams(0, CPU)


@attrs.frozen(eq=False)
class Case(Generic[T]):
    """A component with the data folder and the shape of images to try it on.

    Attributes:
        shared: What is dear to make, kept for the next check of the same component.
    """

    subject: T
    data: Path
    spec: Spec
    shared: dict[str, Any] = attrs.Factory(dict)

    def fresh(self) -> T:
        """Return the component as a new process would have it, without state that it hid."""
        return copy.deepcopy(self.subject)


Checks = dict[str, Callable[[Case[T]], object]]
