"""The options of every dataset that a user brings."""

import abc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.formats.pictures import Decoder, Picture
from pacrobust_builtin.datasets.formats.scale import PixelRange
from pacrobust_builtin.datasets.own.class_order import ClassOrder, Stated
from pacrobust_builtin.datasets.own.spellings import warn_of_doubtful
from pacrobust_builtin.datasets.own.splitting import arrange

_MAX_SIDE = 8192
_MAX_CLASSES = 10**6
_SHOWN_PROBLEMS = 5


@attrs.frozen
class Collection:
    """Labelled images by split, before any is held out, and their classes."""

    splits: Mapping[str, pr.Split]
    classes: tuple[str, ...]

    def in_order(self, order: ClassOrder, source: object) -> "Collection":
        """Return the same images with each class as the label of its output."""
        used = np.unique(np.concatenate([split.read_labels() for split in self.splits.values()]))
        outputs = np.zeros(len(self.classes), np.int64)
        outputs[used] = order.outputs_of([self.classes[label] for label in used], source)
        splits = {
            n: each.with_labels(outputs[each.read_labels()]) for n, each in self.splits.items()
        }
        return Collection(splits, order.names)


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
        0.2,
        "Fraction of each class held out when there is no test split. 1: all, to evaluate only.",
        above=0,
        at_most=1,
    )
    classes: Stated | None = pr.option(
        None,
        "The model's classes in the order of its outputs: a list of names, a text file with one "
        "on each line, `imagenet`, or a count if they are named by number. Unset: sorted.",
        omit_if_default=True,
    )
    pixel_range: tuple[float, ...] | None = pr.option(
        None,
        "The stored values of [black, white], such as [0, 4095]. Unset: 0 to 1 for floats, and "
        "the whole range of 8 bits, or of a 16-bit file.",
        omit_if_default=True,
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
        if self._scale and (len(self.pixel_range or ()) > 2 or self._scale[0] >= self._scale[1]):
            raise pr.InputError("pixel_range must be [black, white], such as [0, 4095].")
        if isinstance(self.classes, int) and not 2 <= self.classes <= _MAX_CLASSES:
            raise pr.InputError(f"classes must be from 2 to {_MAX_CLASSES:,}, not {self.classes}.")

    @abc.abstractmethod
    def collect(self, stated: Sequence[str]) -> Collection:
        """Read what lies at `path`. A `stated` class is never taken for a missing label."""

    def load(self, root: Path) -> pr.Data:
        if not self.path.exists():
            raise pr.MissingDataError(f"There is nothing at {self.path}. Correct `path`.")
        order = None if self.classes is None else ClassOrder.of(self.classes)
        found = self.collect(order.names if order else ())
        share = self.test_share
        if order:
            # Images of only some of a model's classes are not what it is trained on.
            share = 1 if len(found.classes) < len(order.names) else share
            found = found.in_order(order, self.path)
        else:
            warn_of_doubtful(found.classes, self.path)
        data = arrange(found.splits, found.classes, share, self.path)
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
        return [self.size, self.channels, self.skip_unreadable, *self._scaling()]

    def _scaling(self) -> list[object]:
        return [self._scale] if self._scale else []

    @property
    def _scale(self) -> PixelRange | None:
        """One value is white."""
        return (0, *self.pixel_range)[-2:] if self.pixel_range else None  # type: ignore[return-value]

    def _decode(self, pictures: Callable[[], Iterable[Picture]]) -> Iterator[pr.Split]:
        """Yield each readable picture, with its position among them all as its label."""
        size = (self.size[0], self.size[-1]) if self.size else None
        decoder = Decoder.fitting(pictures(), self.channels, size, self._scale)
        problems: list[str] = []
        first = None
        for position, (picture, pixels) in enumerate(decoder.each(pictures())):
            if isinstance(pixels, pr.InputError):
                problems.append(str(pixels))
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
