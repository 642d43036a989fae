"""CIFAR-10."""

import io
from pathlib import Path

import attrs
import numpy as np
import pyarrow.parquet as pq
from PIL import Image

import pacrobust as pr

_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"


@attrs.frozen(kw_only=True)
class Cifar10(pr.Dataset):
    """CIFAR-10 (Krizhevsky, Nair and Hinton): 32×32 colour images in 10 classes."""

    def load(self, root: Path) -> pr.Data:
        return pr.Data(
            train=_read(root, "train"),
            test=_read(root, "test"),
            classes=tuple(_CLASSES.split()),
            normalization=pr.Normalization((0.4914, 0.4822, 0.4465), (0.2471, 0.2435, 0.2616)),
            augment=("crop", "flip"),
        )


def _read(root: Path, split: str) -> pr.Split:
    files = sorted([*root.glob(f"{split}*.parquet"), *root.glob(f"cifar10-*/{split}*.parquet")])
    if not files:
        raise pr.MissingDataError(f"CIFAR-10's {split}*.parquet is missing. Put it in {root}.")
    table = pq.read_table(files)
    images = [np.array(Image.open(io.BytesIO(row["bytes"]))) for row in table["img"].to_pylist()]
    return pr.Split(np.stack(images).transpose(0, 3, 1, 2), table["label"].to_numpy())
