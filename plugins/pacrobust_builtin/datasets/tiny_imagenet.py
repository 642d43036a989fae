"""Tiny ImageNet."""

import re
from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.download import Remote
from pacrobust_builtin.datasets.standard import loading
from pacrobust_builtin.datasets.standard.original import Original
from pacrobust_builtin.datasets.standard.tables import ParquetCopies
from pacrobust_builtin.datasets.standard.tiny_imagenet import CLASS_COUNT, tiny_imagenet_copies

ORIGINAL = Original(
    name="tiny-imagenet",
    shape=(3, 64, 64),
    classes=tuple(map(str, range(CLASS_COUNT))),  # a copy that has WordNet IDs replaces them
    sizes={"train": 100_000, "test": 10_000},
    files="tiny-imagenet-200.zip, its folder, or train and valid Parquet files",
    remotes=(
        Remote(
            "http://cs231n.stanford.edu/tiny-imagenet-200.zip", "90528d7ca1a48142e341f4ef8d21d0de"
        ),
    ),
)


def _are_wordnet_ids(names: tuple[str, ...]) -> bool:
    return len(names) == CLASS_COUNT and all(re.fullmatch(r"n\d{8}", name) for name in names)


_FINDERS = (
    tiny_imagenet_copies,
    ParquetCopies(ORIGINAL, _are_wordnet_ids, {"train": "train", "test": "validation"}),
)


@attrs.frozen(kw_only=True)
class TinyImagenet(pr.Dataset):
    """Tiny ImageNet: 64×64 colour images in 200 classes. Its validation split is the test split."""

    def load(self, root: Path) -> pr.Data:
        return attrs.evolve(
            loading.load(ORIGINAL, root, *_FINDERS),
            normalization=pr.Normalization((0.4802, 0.4481, 0.3975), (0.2770, 0.2691, 0.2821)),
            augment=("crop", "flip"),
        )

    def download(self, root: Path) -> None:
        loading.download(ORIGINAL, root, *_FINDERS)
