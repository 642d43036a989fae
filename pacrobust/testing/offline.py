"""Keeping the checks from downloading anything."""

import contextlib
import socket
from collections.abc import Iterator
from typing import NoReturn
from unittest import mock

from pacrobust.assembly.datasets import DatasetCache
from pacrobust.core.data import Data
from pacrobust.core.interfaces import Dataset
from pacrobust.errors import MissingDataError
from pacrobust.testing.verdicts import CannotRun, FaultError


class OfflineDatasets(DatasetCache):
    """A data folder that skips the check where a run would download."""

    def load(self, dataset: Dataset) -> Data:
        try:
            data = dataset.load(self.root)
        except MissingDataError as error:
            raise CannotRun(f"Its data is missing, and checks never download. {error}") from error
        if not isinstance(data, Data):
            raise FaultError(f"load returned {type(data).__name__}. Return a pacrobust.Data.")
        return data


@contextlib.contextmanager
def offline() -> Iterator[None]:
    """Skip the check once Python looks up a host, as every library does before a download."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise CannotRun(
            "It reaches for the network, and checks never download. Choose options that need no "
            "download; a dataset fetches its files in `download`, not in `load`."
        )

    with mock.patch.object(socket, "getaddrinfo", refuse):
        yield
