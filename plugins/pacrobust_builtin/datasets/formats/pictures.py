"""Encoded images, such as JPEG and PNG, decoded into arrays of one shape."""

import contextlib
import io
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import numpy as np
from boltons.iterutils import chunked_iter
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import reading
from pacrobust_builtin.datasets.formats.scale import PixelRange, check_range, unit_floats

_SUFFIXES = frozenset(".bmp .gif .jfif .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp".split())  # noqa: SIM905
# Pillow knows more, among them PostScript, for which it would start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_GREY_MODES = ("1", "L", "LA", "La")
_THREADS = 16
_PER_THREAD = 8

Decoded: TypeAlias = NDArray[Any] | pr.InputError


def is_picture(name: str) -> bool:
    """Say whether a file's name is that of an image."""
    return name[name.rfind(".") :].lower() in _SUFFIXES


@attrs.frozen
class Picture:
    """An encoded image, and what messages call it."""

    name: str
    source: Path | bytes

    @contextlib.contextmanager
    def open(self) -> Iterator[Image.Image]:
        """Read the header. Pixels are decoded on first use."""
        source = io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source
        with reading(self.name):
            try:
                image = Image.open(source, formats=_FORMATS)
            except UnidentifiedImageError:
                raise ValueError(f"it is not in {', '.join(_FORMATS)} format") from None
            with image:
                # Cameras write JPEGs with a preview as a second frame, which is called MPO.
                if image.format != "MPO" and getattr(image, "is_animated", False):
                    raise pr.InputError(f"{self.name} has several frames. Save each as an image.")
                yield image


@attrs.frozen(kw_only=True)
class Decoder:
    """Makes arrays of shape (channels, height, width).

    Attributes:
        channels: 1 for grey, 3 for colour.
        deep: Give float32, which holds 16 bits, instead of uint8.
        size: The (height, width) to scale and crop to. `None` keeps each image's own.
        pixel_range: The stored values of black and white. `None` takes each file's whole range.
    """

    channels: int
    deep: bool = False
    size: tuple[int, int] | None = None
    pixel_range: PixelRange | None = None

    @classmethod
    def fitting(
        cls,
        pictures: Iterable[Picture],
        channels: int | None,
        size: tuple[int, int] | None,
        pixel_range: PixelRange | None = None,
    ) -> "Decoder":
        """Return the decoder that loses no picture's colour or depth."""
        modes = set()
        for picture in pictures:
            # An unreadable picture is reported when it is decoded.
            with contextlib.suppress(pr.InputError), _large_allowed(), picture.open() as image:
                modes.add(image.mode)
        grey = all(mode in _GREY_MODES or _is_deep(mode) for mode in modes)
        deep = any(map(_is_deep, modes)) or pixel_range not in (None, (0, 255))
        channels = channels or (1 if grey else 3)
        return cls(channels=channels, deep=deep, size=size, pixel_range=pixel_range)

    def each(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, Decoded]]:
        """Decode on all cores, in order. Pillow lets other threads run while it works."""
        threads = min(_THREADS, _cores())
        with ThreadPoolExecutor(threads) as pool:
            for batch in chunked_iter(pictures, threads * _PER_THREAD):
                with _large_allowed():
                    parts = list(pool.map(self._attempts, chunked_iter(batch, _PER_THREAD)))
                yield from zip(batch, itertools.chain(*parts), strict=True)

    def labelled(self, pictures: Iterable[Picture], labels: Iterable[int]) -> Iterator[pr.Split]:
        """Decode pictures that must all be readable."""
        for (_, pixels), label in zip(self.each(pictures), labels, strict=True):
            if isinstance(pixels, pr.InputError):
                raise pixels
            yield pr.Split(pixels[None], np.array([label]))

    def __call__(self, picture: Picture) -> NDArray[Any]:
        with picture.open() as stored:
            image = ImageOps.exif_transpose(stored) or stored
            deep = _is_deep(image.mode)
            whole = (0, 1 if image.mode == "F" else 65535 if deep else 255)
            image, scale = image if deep else self._bytes(image), self.pixel_range or whole
            if deep or self.pixel_range:
                check_range(np.asarray(image), scale, picture.name)
            if deep:
                image = Image.fromarray(unit_floats(np.asarray(image), scale))
            if self.size and image.size != self.size[::-1]:
                image = ImageOps.fit(image, self.size[::-1], Image.Resampling.BICUBIC)
            pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
        if self.deep:  # this also clips what bicubic scaling overshoots at edges
            pixels = unit_floats(pixels, (0, 1) if deep else scale)
        return np.broadcast_to(pixels, (self.channels, *pixels.shape[1:]))

    def _attempts(self, pictures: Iterable[Picture]) -> list[Decoded]:
        found: list[Decoded] = []
        for picture in pictures:
            try:
                found.append(self(picture))
            except pr.InputError as error:
                found.append(error)
        return found

    def _bytes(self, image: Image.Image) -> Image.Image:
        if image.has_transparency_data:
            # Dropping alpha instead would turn black ink on a clear ground into a black square.
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("L" if self.channels == 1 else "RGB")


def _is_deep(mode: str) -> bool:
    return mode == "F" or mode.startswith("I")


def _large_allowed() -> contextlib.AbstractContextManager[object]:
    """Silence Pillow's warning, since its error is the limit. This is not for a worker thread."""
    return warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)


def _cores() -> int:
    """Count those that this process may use, which under Slurm are not the node's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
