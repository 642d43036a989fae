"""A user's image files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.cache import cached
from pacrobust_builtin.datasets.formats.pictures import Picture
from pacrobust_builtin.datasets.own.csv_listing import list_csv
from pacrobust_builtin.datasets.own.dataset import Collection, OwnDataset
from pacrobust_builtin.datasets.own.labels import encode_labels
from pacrobust_builtin.datasets.own.listing import Item, list_folders
from pacrobust_builtin.datasets.own.spellings import is_number, refuse_missing
from pacrobust_builtin.datasets.own.splitting import by_name


@attrs.frozen(kw_only=True)
class Folder(OwnDataset):
    """Your own image files, in class folders or listed in a CSV file."""

    path: Path = pr.option(
        doc="A folder of <split>/<class>/, <class>/<split>/ or <class>/; "
        "or a CSV file with the columns path, label, and optionally split and group."
    )

    def collect(self, stated: Sequence[str]) -> Collection:
        listed = list_folders(self.path) if self.path.is_dir() else list_csv(self.path)
        # Classes come from the whole listing, so that a skipped file renumbers none.
        (labels,), classes = encode_labels([self._labels(listed, stated)], None, self.path)
        files = [item.path for item in listed]
        decoded = cached(
            self.path,
            ["folder", *self._decoding()],
            files,
            lambda: self._decode(lambda: (Picture(str(file), file) for file in files)),
        )
        self._report_skipped(decoded, len(files), files.__getitem__)
        kept = decoded.read_labels()
        groups = np.array([item.group for item in listed])[kept] if listed[0].group else None
        images = pr.Split(decoded.images, labels[kept], groups)
        names = np.array([item.split for item in listed])[kept]
        return Collection(by_name(images, names, self.path), classes)

    def _labels(self, listed: list[Item], stated: Sequence[str]) -> NDArray[Any]:
        """Folders sort as text, as in torchvision. In a CSV file "2" comes before "10"."""
        texts = [item.label for item in listed]
        if self.path.is_dir():
            return np.array(texts)
        refuse_missing(texts, stated, self.path)
        return np.array(list(map(int, texts)) if all(map(is_number, set(texts))) else texts)
