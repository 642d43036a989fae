"""CIFAR-100."""

from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.download import Remote
from pacrobust_builtin.datasets.standard import loading
from pacrobust_builtin.datasets.standard.cifar import SHAPE, CifarCopies
from pacrobust_builtin.datasets.standard.original import Original
from pacrobust_builtin.datasets.standard.tables import ParquetCopies

_CLASSES = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus
    butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab
    crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo
    keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse
    mushroom oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy
    porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper
    snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone television
    tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""

ORIGINAL = Original(
    name="cifar100",
    shape=SHAPE,
    classes=tuple(_CLASSES.split()),
    sizes={"train": 50_000, "test": 10_000},
    files="cifar-100-python.tar.gz, cifar-100-binary.tar.gz, or train and test Parquet files",
    remotes=(
        Remote(
            "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
            "eb9058c3a382ffc7106e4002c42a8d85",
        ),
    ),
)


def _are_ours(names: tuple[str, ...]) -> bool:
    # A widely copied list of the names has "cra" for "crab".
    return tuple("crab" if name == "cra" else name for name in names) == ORIGINAL.classes


_FINDERS = (
    CifarCopies(
        archive="cifar-100-python",
        folder="cifar-100-python",
        batches={"train": ("train",), "test": ("test",)},
        marks=("meta",),
    ),
    CifarCopies(
        archive="cifar-100-binary",
        folder="cifar-100-binary",
        batches={"train": ("train.bin",), "test": ("test.bin",)},
        marks=("fine_label_names.txt",),
        label_bytes=2,
    ),
    ParquetCopies(ORIGINAL, _are_ours),
)


@attrs.frozen(kw_only=True)
class Cifar100(pr.Dataset):
    """CIFAR-100 (Krizhevsky, Nair and Hinton): 32×32 colour images in 100 fine classes."""

    def load(self, root: Path) -> pr.Data:
        return attrs.evolve(
            loading.load(ORIGINAL, root, *_FINDERS),
            normalization=pr.Normalization((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)),
            augment=("crop", "flip"),
        )

    def download(self, root: Path) -> None:
        loading.download(ORIGINAL, root, *_FINDERS)
