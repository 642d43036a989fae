"""The training, validation and test examples that a user hands to a tracker."""

from torch.utils.data import DataLoader

from pacrobust.core.data import Split
from pacrobust.core.data_warnings import LEAK_SHARE
from pacrobust.core.splits import Splits
from pacrobust.errors import InputError
from pacrobust.loading.examples import Examples, UserData
from pacrobust.loading.module import Adopted


def batch_size_of(train: UserData, given: int | None) -> int:
    """Return the stated batch size, or else the loader's."""
    size = given if given is not None else isinstance(train, DataLoader) and train.batch_size
    if size is None or size is False:
        raise InputError(
            "Gradient noise depends on the batch size. Pass batch_size, or a DataLoader as train."
        )
    return size


def splits_of(
    adopted: Adopted, train: Examples, validation: Examples | None, test: Examples
) -> Splits:
    """Check that the examples suit each other and the model, and that `best` sees no test image."""
    for name, examples in (("train", train), ("validation", validation)):
        if examples is not None:
            if examples.shape != test.shape:
                raise InputError(
                    f"The {name} images have the shape {examples.shape}, and the test images "
                    f"{test.shape}. Give both the same size."
                )
            adopted.check_labels(examples.split)
    given = {"train": train, "validation": validation, "test": test}
    splits = adopted.splits(**{name: each.split for name, each in given.items() if each})
    held = splits.validation
    shared = len(_images(held) & _images(test.split)) if len(held) else 0
    if shared > LEAK_SHARE * len(held):
        raise InputError(
            f"{shared} of the {len(held)} validation images are test images, so `best` would be "
            "chosen on test. Hold out training images, or leave validation out."
        )
    return splits


def _images(split: Split) -> set[int]:
    """An error takes exact copies. Those at 8 bits get a warning."""
    return {hash(image.tobytes()) for chunk in split.chunks() for image in chunk}
