"""Encoded images, such as JPEG and PNG, decoded into arrays of one shape."""

import contextlib
import io
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import reading

_SUFFIXES = frozenset(".bmp .gif .jfif .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp".split())  # noqa: SIM905
# Pillow knows more, among them PostScript, for which it would start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_GREY_MODES = ("1", "L", "LA", "La")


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
        with reading(self.name), warnings.catch_warnings():
            warnings.simplefilter(
                "ignore", Image.DecompressionBombWarning
            )  # its error is the limit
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
    """

    channels: int
    deep: bool = False
    size: tuple[int, int] | None = None

    @classmethod
    def fitting(
        cls, pictures: Iterable[Picture], channels: int | None, size: tuple[int, int] | None
    ) -> "Decoder":
        """Return the decoder that loses no picture's colour or depth."""
        modes = set()
        for picture in pictures:
            # An unreadable picture is reported when it is decoded.
            with contextlib.suppress(pr.InputError), picture.open() as image:
                modes.add(image.mode)
        grey = all(mode in _GREY_MODES or _is_deep(mode) for mode in modes)
        return cls(
            channels=channels or (1 if grey else 3), deep=any(map(_is_deep, modes)), size=size
        )

    def __call__(self, picture: Picture) -> NDArray[Any]:
        with picture.open() as stored:
            image = ImageOps.exif_transpose(stored) or stored
            image = _unit_floats(image, picture) if _is_deep(image.mode) else self._bytes(image)
            if self.size and image.size != self.size[::-1]:
                image = ImageOps.fit(image, self.size[::-1], Image.Resampling.BICUBIC)
            pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
        if pixels.dtype != np.uint8:
            pixels = pixels.clip(0, 1)  # bicubic scaling overshoots at edges
        elif self.deep:
            pixels = pixels.astype(np.float32) / 255
        return np.broadcast_to(pixels, (self.channels, *pixels.shape[1:]))

    def _bytes(self, image: Image.Image) -> Image.Image:
        if image.has_transparency_data:
            # Dropping alpha instead would turn black ink on a clear ground into a black square.
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("L" if self.channels == 1 else "RGB")


def _is_deep(mode: str) -> bool:
    return mode == "F" or mode.startswith("I")


def _unit_floats(image: Image.Image, picture: Picture) -> Image.Image:
    values, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise pr.InputError(
            f"{picture.name} holds values from {values.min():g} to {values.max():g}. "
            f"Scale them to lie between 0 and {white}."
        )
    return Image.fromarray((values / white).astype(np.float32))
