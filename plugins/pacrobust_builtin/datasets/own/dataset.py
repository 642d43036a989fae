"""The options of every dataset that a user brings."""

import abc
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import attrs
import numpy as np

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.formats.pictures import Decoder, Picture
from pacrobust_builtin.datasets.own.splitting import arrange

_MAX_SIDE = 8192
_SHOWN_PROBLEMS = 5


@attrs.frozen
class Collection:
    """Labelled images by split, before any is held out, and their classes."""

    splits: Mapping[str, pr.Split]
    classes: tuple[str, ...]


@attrs.frozen(kw_only=True)
class OwnDataset(pr.Dataset):
    """Images at a path of the user's choice."""

    path: Path
    mean: tuple[float, ...] = pr.option(
        (0.5,),
        "Normalisation mean, applied inside the network: one value, or one per channel.",
        at_least=0,
        at_most=1,
    )
    std: tuple[float, ...] = pr.option(
        (0.5,),
        "Normalisation standard deviation: one value, or one per channel.",
        above=0,
        at_most=1,
    )
    test_share: float = pr.option(
        0.2, "Fraction of each class held out when there is no test split.", above=0, below=1
    )
    size: tuple[int, ...] | None = pr.option(
        None,
        "Resize and centre-crop image files to this side length, or to [height, width].",
        at_least=1,
        at_most=_MAX_SIDE,
    )
    channels: int | None = pr.option(
        None, "Decode image files to 1 or 3 channels. Unset: 1 if all are grey."
    )
    skip_unreadable: bool = pr.option(
        False, "Leave out image files that cannot be decoded, with a warning, instead of stopping."
    )

    def __attrs_post_init__(self) -> None:
        if self.size is not None and len(self.size) not in (1, 2):
            raise pr.InputError(f"size must be a side or [height, width], not {list(self.size)}.")
        if self.channels not in (None, 1, 3):
            raise pr.InputError(f"channels must be 1 or 3, not {self.channels}.")

    @abc.abstractmethod
    def collect(self) -> Collection:
        """Read what lies at `path`."""

    def load(self, root: Path) -> pr.Data:
        if not self.path.exists():
            raise pr.MissingDataError(f"There is nothing at {self.path}. Correct `path`.")
        found = self.collect()
        data = arrange(found.splits, found.classes, self.test_share, self.path)
        if len({split.shape for split in found.splits.values()}) > 1:
            shapes = some(f"{name} {split.shape}" for name, split in found.splits.items())
            raise pr.InputError(f"The splits of {self.path} differ in shape: {shapes}. Use one.")
        channels = data.train.shape[0]
        if not {len(self.mean), len(self.std)} <= {1, channels}:
            raise pr.InputError(
                f"The images in {self.path} have {channels} channels. "
                "Give `mean` and `std` one value, or one for each channel."
            )
        return attrs.evolve(data, normalization=pr.Normalization(self.mean, self.std))

    def _decoding(self) -> list[object]:
        """Return the options that change what `_decode` yields."""
        return [self.size, self.channels, self.skip_unreadable]

    def _decode(self, pictures: Callable[[], Iterable[Picture]]) -> Iterator[pr.Split]:
        """Yield each readable picture, with its position among them all as its label."""
        size = (self.size[0], self.size[-1]) if self.size else None
        decoder = Decoder.fitting(pictures(), self.channels, size)
        problems: list[str] = []
        first = None
        for position, picture in enumerate(pictures()):
            try:
                pixels = decoder(picture)
            except pr.InputError as error:
                problems.append(str(error))
                continue
            described = picture.name, "×".join(map(str, pixels.shape[1:]))
            first = first or described
            if described[1] != first[1]:
                raise pr.InputError(
                    f"Images differ in size: {first[0]} is {first[1]} and {picture.name} is "
                    f"{described[1]}. Set `size` to scale and crop them all."
                )
            yield pr.Split(pixels[None], np.array([position]))
        if problems and not self.skip_unreadable:
            raise pr.InputError(
                f"{len(problems):,} of the images in {self.path} cannot be read. Repair or remove "
                "them, or set skip_unreadable = true.\n" + "\n".join(problems[:_SHOWN_PROBLEMS])
            )

    def _report_skipped(self, decoded: pr.Split, count: int, name: Callable[[int], object]) -> None:
        skipped = np.setdiff1d(np.arange(count), decoded.read_labels()).tolist()
        if skipped:
            log.warning("Left out as unreadable from %s: %s.", self.path, some(map(name, skipped)))
