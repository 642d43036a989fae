"""CIFAR-10-C and CIFAR-100-C, from their published files."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.corruptions.graded import SEVERITIES, Graded
from pacrobust_builtin.corruptions.npy_files import NpyFile, npy_files
from pacrobust_builtin.corruptions.same_classes import compare_labels
from pacrobust_builtin.datasets import cifar10, cifar100
from pacrobust_builtin.datasets.files.download import Remote, fetch
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.standard.original import Original
from pacrobust_builtin.datasets.standard.search import places

_NAMES = """
    gaussian_noise shot_noise impulse_noise defocus_blur glass_blur motion_blur zoom_blur snow frost
    fog brightness contrast elastic_transform pixelate jpeg_compression
"""
TYPES = tuple(_NAMES.split())
EXTRA = ("speckle_noise", "gaussian_blur", "spatter", "saturate")
_FAITHFUL = "contrast"  # it only rescales each channel, so its images can be recognised


@attrs.frozen(kw_only=True)
class _CifarC(Graded):
    original: ClassVar[Original]
    remote: ClassVar[Remote]

    extra: bool = pr.option(
        False, "Score speckle_noise, gaussian_blur, spatter and saturate too, outside the mean."
    )

    def __attrs_post_init__(self) -> None:
        self.check_choice(TYPES + EXTRA)

    def distortions(self, data: pr.Data, root: Path) -> list[pr.Distortion]:
        named = self._has_named_classes(data)
        names = list(dict.fromkeys([*(self.types or TYPES), *EXTRA * self.extra]))
        files = self._find(root, ["labels", *names, *[_FAITHFUL] * (not named)])
        labels = self._labels(files["labels"])
        if not named:
            self._check_numbered(data.test, self._images(files[_FAITHFUL], labels)[1])
        stored = {name: self._images(files[name], labels) for name in names}
        return [
            pr.Distortion(name, severity, images=stored[name][severity], in_mean=name in TYPES)
            for name in names
            for severity in self.severities
        ]

    def download(self, root: Path) -> None:
        fetch(self.remote, self._folder(root))

    @property
    def _title(self) -> str:
        return self.remote.name.removesuffix(".tar")

    def _folder(self, root: Path) -> Path:
        return root if self._is_named(root.name) else root / self._title

    def _is_named(self, name: str) -> bool:
        return re.sub(r"[-_ ]", "", name.lower()) == f"{self.original.name}c"

    def _has_named_classes(self, data: pr.Data) -> bool:
        """Refuse other images or classes. Numbered classes may yet be the right ones."""
        ours, remedy = self.original, "Use the corruption `generated`, which suits any images."
        if data.test.shape != ours.shape:
            raise pr.InputError(
                f"{self._title} has images of shape {ours.shape}, and this dataset "
                f"{data.test.shape}. {remedy}"
            )
        names = tuple(name.lower().replace(" ", "_") for name in data.classes)
        if names not in (ours.classes, tuple(map(str, range(len(ours.classes))))):
            raise pr.InputError(
                f"{self._title} has the classes {some(ours.classes)}, in that order, and this "
                f"dataset has {some(data.classes)}. {remedy}"
            )
        return names == ours.classes

    def _check_numbered(self, test: pr.Split, stored: pr.Split) -> None:
        found, agree = compare_labels(test, stored)
        if found < 0.5:
            raise pr.InputError(
                f"The classes have no names, and only {found:.0%} of the test images are among "
                f"those of {self._title}, so nothing shows that the classes are the same. Give the "
                f"test images of {self.original.name}, or use the corruption `generated`."
            )
        if agree < 0.95:
            raise pr.InputError(
                f"{1 - agree:.0%} of the test images have another label in {self._title}. Number "
                f"the classes in its order: {some(self.original.classes)}."
            )

    def _find(self, root: Path, names: list[str]) -> dict[str, NpyFile]:
        """Return the first copy with all these arrays: an unpacked one before an archive."""
        lacking = ""
        for path in sorted(self._copies(root), key=Path.is_file):
            files = npy_files(path)
            missing = [f"{name}.npy" for name in names if name not in files]
            if not missing:
                return files
            if files:
                lacking += f" {path} lacks {some(missing)}."
        raise pr.MissingDataError(
            f"There is no whole copy of {self._title} in {root}.{lacking} Put {self.remote.name}, "
            f"or its .npy files, in {self._folder(root)}. The source is {self.remote.url}"
        )

    def _copies(self, root: Path) -> Iterator[Path]:
        for place in places(root, self.original.name):
            if self._is_named(place.folder.name):
                yield place.folder
            with contextlib.suppress(PermissionError):
                if (archive := place.folder / self.remote.name).is_file():
                    yield archive

    def _labels(self, file: NpyFile) -> NDArray[np.int64]:
        labels, classes = np.array(file.open(), np.int64), len(self.original.classes)
        size = labels.size // len(SEVERITIES)
        repeated = labels.ndim == 1 and np.array_equal(labels, np.tile(labels[:size], 5))
        if not size or not repeated or labels.min() < 0 or labels.max() >= classes:
            raise pr.InputError(
                f"{file.title} is not {self._title}'s: that has labels from 0 to {classes - 1}, "
                "repeated for each of five severities. Replace it with the published file."
            )
        if size != (published := self.original.sizes["test"]):
            log.warning(
                "%s has %s images a severity, where the published %s has %s.",
                *(file.title, f"{size:,}", self._title, f"{published:,}"),
            )
        return labels

    def _images(self, file: NpyFile, labels: NDArray[np.int64]) -> dict[int, pr.Split]:
        """Return each severity's images. They follow one another, the mildest first."""
        channels, height, width = self.original.shape
        images: NDArray[Any] = file.open()
        if images.shape != (due := (len(labels), height, width, channels)) or images.dtype != "u1":
            raise pr.InputError(
                f"{file.title} holds {images.dtype} of shape {images.shape}, where uint8 of shape "
                f"{due} is due. Replace it with the published file."
            )
        whole = pr.Split(images.transpose(0, 3, 1, 2), labels)
        blocks = np.split(np.arange(len(labels)), len(SEVERITIES))
        return dict(zip(SEVERITIES, map(whole.take, blocks), strict=True))


@attrs.frozen(kw_only=True)
class Cifar10C(_CifarC):
    """CIFAR-10-C (Hendrycks and Dietterich): the published images, with their own labels.

    The mean is over gaussian_noise, shot_noise, impulse_noise, defocus_blur, glass_blur,
    motion_blur, zoom_blur, snow, frost, fog, brightness, contrast, elastic_transform, pixelate and
    jpeg_compression. The download is 2.9 GB.
    """

    original = cifar10.ORIGINAL
    remote = Remote(
        "https://zenodo.org/records/2535967/files/CIFAR-10-C.tar",
        "56bf5dcef84df0e2308c6dcbcbbd8499",
    )


@attrs.frozen(kw_only=True)
class Cifar100C(_CifarC):
    """CIFAR-100-C (Hendrycks and Dietterich), with the types and options of `cifar10-c`."""

    original = cifar100.ORIGINAL
    remote = Remote(
        "https://zenodo.org/records/3555552/files/CIFAR-100-C.tar",
        "11f0ed0f1191edbf9fa23466ae6021d3",
    )
