"""MNIST."""

from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.standard import idx, loading
from pacrobust_builtin.datasets.standard.original import Original

ORIGINAL = Original(
    name="mnist",
    shape=(1, 28, 28),
    classes=tuple("0123456789"),
    sizes={"train": 60_000, "test": 10_000},
    files=idx.FILES,
    remotes=idx.remotes(
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ),
)


@attrs.frozen(kw_only=True)
class Mnist(pr.Dataset):
    """MNIST (LeCun, Cortes and Burges): 28×28 grey handwritten digits."""

    def load(self, root: Path) -> pr.Data:
        data = loading.load(ORIGINAL, root, idx.IdxCopies(ORIGINAL.name))
        return attrs.evolve(data, normalization=pr.Normalization((0.1307,), (0.3081,)))

    def download(self, root: Path) -> None:
        loading.download(ORIGINAL, root, idx.IdxCopies(ORIGINAL.name))
