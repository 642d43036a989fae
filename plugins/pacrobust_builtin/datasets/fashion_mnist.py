"""Fashion-MNIST."""

from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.standard import idx, loading
from pacrobust_builtin.datasets.standard.original import Original

ORIGINAL = Original(
    name="fashion-mnist",
    shape=(1, 28, 28),
    classes=(
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ),
    sizes={"train": 60_000, "test": 10_000},
    files=idx.FILES,
    remotes=idx.remotes(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ),
)


@attrs.frozen(kw_only=True)
class FashionMnist(pr.Dataset):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf): 28×28 grey images of clothes in 10 classes."""

    def load(self, root: Path) -> pr.Data:
        data = loading.load(ORIGINAL, root, idx.IdxCopies(ORIGINAL.name))
        return attrs.evolve(data, normalization=pr.Normalization((0.2860,), (0.3530,)))

    def download(self, root: Path) -> None:
        loading.download(ORIGINAL, root, idx.IdxCopies(ORIGINAL.name))
