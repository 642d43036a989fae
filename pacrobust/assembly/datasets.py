"""The data folder, with what has been read from it."""

import logging
import os
from pathlib import Path

import attrs
import platformdirs

from pacrobust.assembly.label_noise import check_label_noise, with_label_noise
from pacrobust.config.describe import name_of
from pacrobust.config.settings import RunConfig
from pacrobust.config.values import to_path
from pacrobust.core.data import Data
from pacrobust.core.interfaces import Dataset
from pacrobust.core.splits import Splits, make_splits, require_training
from pacrobust.errors import InputError, MissingDataError

log = logging.getLogger("pacrobust")


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    """Return the given folder, or `PACROBUST_DATA`, or the user's cache folder."""
    named = given or os.environ.get("PACROBUST_DATA")
    folder = to_path(named) if named else platformdirs.user_cache_path("pacrobust")
    if folder.is_file():
        raise InputError(f"The data folder {folder} is a file. Name the folder that holds it.")
    return folder.absolute()


class DatasetCache:
    """Reads each dataset once for consecutive runs, and downloads what is missing."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._latest: tuple[object, Splits] | None = None

    def load(self, dataset: Dataset) -> Data:
        """Return a whole dataset."""
        try:
            data = dataset.load(self.root)
        except MissingDataError:
            dataset.download(self.root)
            data = dataset.load(self.root)
        if not isinstance(data, Data):
            raise InputError(
                f"The dataset '{name_of(dataset)}' returned {type(data).__name__} from load. "
                "Return a pacrobust.Data."
            )
        return data

    def splits(self, config: RunConfig, *, training: bool = True) -> Splits:
        """Return the images of one run. Without `training`, test images alone will do."""
        check_label_noise(config)
        dataset = config.dataset
        key = (attrs.astuple(dataset), type(dataset), config.evaluate.validation)
        if self._latest is None or self._latest[0] != key:
            splits = make_splits(
                self.load(dataset),
                train_size=dataset.train_size,
                test_size=dataset.test_size,
                validation=config.evaluate.validation,
                every_class=dataset.every_class,
            )
            self._latest = key, with_label_noise(attrs.evolve(splits, root=self.root), dataset)
        if training:
            require_training(self._latest[1])
        return self._latest[1]
