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


@attrs.frozen(eq=False)
class Case(Generic[T]):
    """A component with the data folder, the shape of images and the device to try it on.

    Attributes:
        shared: What is expensive to make, cached for the next check of the same component.
    """

    subject: T
    data: Path
    spec: Spec
    device: torch.device
    shared: dict[str, Any] = attrs.Factory(dict)

    @property
    def streams(self) -> Streams:
        return Streams(0, self.device)

    def fresh(self) -> T:
        """Return the component as a new process would have it, without state that it hid."""
        return copy.deepcopy(self.subject)


Checks = dict[str, Callable[[Case[T]], object]]
