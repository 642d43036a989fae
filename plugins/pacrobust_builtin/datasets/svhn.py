"""SVHN, the Street View House Numbers."""

from collections.abc import Iterator
from pathlib import Path

import attrs
import numpy as np
import scipy

import pacrobust as pr
from pacrobust_builtin.datasets.files.cache import cached
from pacrobust_builtin.datasets.files.download import Remote, fetch
from pacrobust_builtin.datasets.formats.stack import Stack
from pacrobust_builtin.datasets.standard import loading
from pacrobust_builtin.datasets.standard.original import Copy, Finder, Original
from pacrobust_builtin.datasets.standard.search import Place
from pacrobust_builtin.datasets.standard.tables import ParquetCopies

_SITE = "http://ufldl.stanford.edu/housenumbers"

ORIGINAL = Original(
    name="svhn",
    shape=(3, 32, 32),
    classes=tuple("0123456789"),
    sizes={"train": 73_257, "test": 26_032, "extra": 531_131},
    files="train_32x32.mat and test_32x32.mat, or train and test Parquet files",
    remotes=(
        Remote(f"{_SITE}/train_32x32.mat", "e26dedcc434d2e4c54c9b2d4a06d8373"),
        Remote(f"{_SITE}/test_32x32.mat", "eb5a983be6a315427106f1b164d9cef3"),
    ),
)
EXTRA = Remote(f"{_SITE}/extra_32x32.mat", "a93ce644f1a588dc4d68dda5feec44a7")


@attrs.frozen(kw_only=True)
class Svhn(pr.Dataset):
    """SVHN (Netzer et al.): 32×32 colour crops of house numbers, labelled by the middle digit."""

    extra: bool = pr.option(False, "Also read the 531,131 images of `extra`, for use as a pool.")

    def load(self, root: Path) -> pr.Data:
        return attrs.evolve(
            loading.load(ORIGINAL, root, _finder("train", "test")),
            normalization=pr.Normalization((0.4377, 0.4438, 0.4728), (0.1980, 0.2010, 0.1970)),
            extra={"extra": _read_extra(root)} if self.extra else {},
        )

    def download(self, root: Path) -> None:
        loading.download(ORIGINAL, root, _finder("train", "test"))
        if self.extra and not loading.copies_of(ORIGINAL, root, [_finder("extra")]):
            fetch(EXTRA, loading.download_folder(ORIGINAL, root))


def _read_extra(root: Path) -> pr.Split:
    if copies := loading.copies_of(ORIGINAL, root, [_finder("extra")]):
        return loading.read(ORIGINAL, copies, "extra")
    raise pr.MissingDataError(
        f"There is no extra split of svhn in {root}. Put {EXTRA.name}, or its Parquet files, in "
        f"{loading.download_folder(ORIGINAL, root)}. The source is {EXTRA.url}"
    )


def _finder(*splits: str) -> Finder:
    tables = ParquetCopies(ORIGINAL, splits={split: split for split in splits})

    def find(place: Place) -> Iterator[Copy]:
        files = {split: place.folder / f"{split}_32x32.mat" for split in splits}
        copies = list(tables(place))
        if all(path.is_file() for path in files.values()):
            copies.append(Copy(files[splits[0]], lambda split: _read_mat(files[split])))
        return map(_with_ten_as_zero, copies)

    return find


def _read_mat(path: Path) -> pr.Split:
    def decode() -> Iterator[pr.Split]:
        content = scipy.io.loadmat(path, variable_names=("X", "y"))
        images = Stack.of_array(f"'X' in {path}", content["X"].transpose(3, 2, 0, 1))
        return images.pieces("channels-first", content["y"].ravel().astype(np.int64))

    return cached(path, ["svhn"], [path], decode)


def _with_ten_as_zero(copy: Copy) -> Copy:
    def read(name: str) -> pr.Split:
        split = copy.read(name)
        labels = split.read_labels()
        return split.with_labels(np.where(labels == 10, 0, labels))

    return Copy(copy.path, read)
