"""CIFAR-10."""

from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.download import Remote
from pacrobust_builtin.datasets.standard import loading
from pacrobust_builtin.datasets.standard.cifar import SHAPE, CifarCopies
from pacrobust_builtin.datasets.standard.original import Original
from pacrobust_builtin.datasets.standard.tables import ParquetCopies

_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
_TRAIN = tuple(f"data_batch_{number}" for number in range(1, 6))

ORIGINAL = Original(
    name="cifar10",
    shape=SHAPE,
    classes=tuple(_CLASSES.split()),
    sizes={"train": 50_000, "test": 10_000},
    files="cifar-10-python.tar.gz, cifar-10-binary.tar.gz, or train and test Parquet files",
    remotes=(
        Remote(
            "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
            "c58f30108f718f92721af3b95e74349a",
        ),
    ),
)
_FINDERS = (
    CifarCopies(
        archive="cifar-10-python",
        folder="cifar-10-batches-py",
        batches={"train": _TRAIN, "test": ("test_batch",)},
    ),
    CifarCopies(
        archive="cifar-10-binary",
        folder="cifar-10-batches-bin",
        batches={"train": tuple(f"{name}.bin" for name in _TRAIN), "test": ("test_batch.bin",)},
        label_bytes=1,
    ),
    ParquetCopies(ORIGINAL),
)


@attrs.frozen(kw_only=True)
class Cifar10(pr.Dataset):
    """CIFAR-10 (Krizhevsky, Nair and Hinton): 32×32 colour images in 10 classes."""

    def load(self, root: Path) -> pr.Data:
        return attrs.evolve(
            loading.load(ORIGINAL, root, *_FINDERS),
            normalization=pr.Normalization((0.4914, 0.4822, 0.4465), (0.2471, 0.2435, 0.2616)),
            augment=("crop", "flip"),
        )

    def download(self, root: Path) -> None:
        loading.download(ORIGINAL, root, *_FINDERS)
