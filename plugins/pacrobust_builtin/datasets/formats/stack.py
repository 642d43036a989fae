"""Arrays of images that are read a piece at a time, and made what `pr.Split` takes."""

import io
import math
from collections.abc import Callable, Iterator
from typing import IO, Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

import pacrobust as pr
from pacrobust_builtin.datasets.files.limits import PIECE_BYTES
from pacrobust_builtin.datasets.formats.scale import PixelRange, check_range, unit_floats

Layout = Literal["channels-first", "channels-last"]
Stream = IO[bytes] | io.BufferedIOBase

_USUAL_CHANNELS = (1, 3, 4)


@attrs.frozen
class Stack:
    """An array that need not be in memory.

    Attributes:
        name: What messages call it.
        shape: Its shape, with the images along the first axis.
        read: Returns the rows from a start up to a stop. It is called once for each, in order.
    """

    name: str
    shape: tuple[int, ...]
    read: Callable[[int, int], NDArray[Any]]

    @classmethod
    def of_array(cls, name: str, array: Any) -> "Stack":
        """Wrap anything that can be sliced, such as a memory map or an HDF5 dataset."""
        return cls(name, tuple(array.shape), lambda start, stop: np.asarray(array[start:stop]))

    @classmethod
    def of_stream(cls, name: str, stream: Stream, shape: tuple[int, ...], dtype: Any) -> "Stack":
        """Wrap a stream that stands at the start of an array in C order."""

        def read(start: int, stop: int) -> NDArray[Any]:
            size = (stop - start) * math.prod(shape[1:]) * np.dtype(dtype).itemsize
            block = stream.read(size)
            if len(block) < size:
                raise pr.InputError(f"{name} ends early. Replace it with a whole copy.")
            return np.frombuffer(block, dtype).reshape(stop - start, *shape[1:])

        return cls(name, shape, read)

    def pieces(
        self,
        layout: Layout | None = None,
        labels: NDArray[Any] | None = None,
        pixel_range: PixelRange | None = None,
    ) -> Iterator[pr.Split]:
        """Yield the images with channels first, in uint8 or float32."""
        axis = self._channel_axis(layout)
        count = self.shape[0]
        if labels is not None and len(labels) != count:
            raise pr.InputError(
                f"{self.name} has {count:,} images but {len(labels):,} labels. Give each one label."
            )
        step = max(1, PIECE_BYTES // (4 * math.prod(self.shape[1:])))
        for start in range(0, count, step):
            stop = min(start + step, count)
            block = self._pixels(self.read(start, stop), pixel_range)
            images = block[:, None] if axis is None else np.moveaxis(block, axis, 1)
            yield pr.Split(images, None if labels is None else labels[start:stop])

    def _channel_axis(self, layout: Layout | None) -> int | None:
        if len(self.shape) not in (3, 4) or 0 in self.shape:
            raise pr.InputError(
                f"{self.name} has shape {self.shape}. Save images as (N, height, width), "
                "(N, height, width, channels) or (N, channels, height, width)."
            )
        if len(self.shape) == 3:
            return None
        return 1 if (layout or self._infer_layout()) == "channels-first" else 3

    def _infer_layout(self) -> Layout:
        first, last = (self.shape[axis] in _USUAL_CHANNELS for axis in (1, 3))
        if first == last:
            raise pr.InputError(
                f"The shape {self.shape} of {self.name} does not show where its channels are. "
                'In the `arrays` dataset, set layout = "channels-first" or "channels-last".'
            )
        return "channels-first" if first else "channels-last"

    def _pixels(self, block: NDArray[Any], stated: PixelRange | None) -> NDArray[Any]:
        if block.dtype.kind not in "biuf":
            raise pr.InputError(f"{self.name} holds {block.dtype}. Save uint8, or floats.")
        whole = block.dtype.kind in "iu"
        scale = stated or (0, 255 if whole else 1)
        check_range(block, scale, self.name)
        if whole and scale == (0, 255):
            return block.astype(np.uint8, copy=False)
        return unit_floats(block, scale)
