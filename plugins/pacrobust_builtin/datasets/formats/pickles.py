"""Pickles of NumPy arrays, read without running code and without loading the arrays.

A pickle can call only the few stand-ins below, which record their arguments; not even NumPy sees
its state. Long byte strings are cut out beforehand and mapped from the file where they lie.
"""

import io
import math
import os
import pickle
import pickletools
import struct
from typing import IO, Any

import attrs
import numpy as np
from numpy.typing import NDArray

import pacrobust as pr

_OPCODES = {opcode.code.encode("latin1"): opcode for opcode in pickletools.opcodes}
_LENGTHS = {
    pickle.BINSTRING: struct.Struct("<I"),
    pickle.BINBYTES: struct.Struct("<I"),
    pickle.BINBYTES8: struct.Struct("<Q"),
    pickle.BYTEARRAY8: struct.Struct("<Q"),
}


def read_pickle(file: IO[bytes], name: object) -> dict[str, Any]:
    """Return a pickled dictionary. Large arrays among its values are memory maps of the file."""
    content = _Unpickler(_skeleton(file), name).load()
    if not isinstance(content, dict):
        raise pr.InputError(f"{name} does not hold a dictionary. Replace it with the original.")
    return {
        key.decode("latin1") if isinstance(key, bytes) else str(key): _resolve(value, file)
        for key, value in content.items()
    }


def _skeleton(file: IO[bytes]) -> bytes:
    """Copy the pickle with a persistent ID, "offset size", in place of each long byte string."""
    skeleton, code = bytearray(), b""
    while code != pickle.STOP:
        code = file.read(1)
        if code not in _OPCODES:
            raise ValueError("it is not a whole pickle")
        if length := _LENGTHS.get(code):
            (size,) = length.unpack(file.read(length.size))
            skeleton += pickle.PERSID + f"{file.tell()} {size}\n".encode()
            file.seek(size, os.SEEK_CUR)
            continue
        start = file.tell()
        if argument := _OPCODES[code].arg:
            argument.reader(file)
        size = file.tell() - start
        file.seek(start)
        operand = file.read(size)
        if code != pickle.FRAME:  # frames are optional, and their lengths no longer hold
            skeleton += code + operand
    return bytes(skeleton)


@attrs.frozen
class _Span:
    offset: int
    size: int


class _Dtype:
    def __init__(self, code: str, *_flags: object) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]

    def build(self) -> np.dtype[Any]:
        dtype = np.dtype(f"{self.byte_order}{self.code}")
        if dtype.kind not in "biufSU":
            raise ValueError(f"it holds an array of {dtype}, not of numbers")
        return dtype


class _Array:
    def __init__(self, data: Any = b"", dtype: Any = None, shape: Any = (), order: Any = "C"):
        self.data, self.dtype, self.shape, self.order = data, dtype, shape, order

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.shape, self.dtype, fortran, self.data = state[-4:]
        self.order = "F" if fortran else "C"

    def build(self, file: IO[bytes]) -> NDArray[Any]:
        dtype, shape = self.dtype.build(), tuple(self.shape)
        if not isinstance(self.data, _Span):
            data = self.data.encode("latin1") if isinstance(self.data, str) else self.data
            return np.asarray(np.frombuffer(data, dtype).reshape(shape, order=self.order))
        if math.prod(shape) * dtype.itemsize != self.data.size:
            raise ValueError("an array's size does not fit its shape")
        return np.memmap(file, dtype, "r", self.data.offset, shape, self.order)


def _resolve(value: Any, file: IO[bytes]) -> Any:
    if isinstance(value, list):
        return [item.build(file) if isinstance(item, _Array) else item for item in value]
    return value.build(file) if isinstance(value, _Array) else value


class _Unpickler(pickle.Unpickler):
    def __init__(self, skeleton: bytes, name: object) -> None:
        super().__init__(io.BytesIO(skeleton), encoding="latin1")
        self._name = name

    def persistent_load(self, pid: str) -> _Span:
        return _Span(*map(int, pid.split()))

    def find_class(self, module: str, name: str) -> Any:
        # Fresh functions, since a pickle can set attributes on whatever it is given.
        stand_ins = {
            "numpy.ndarray": None,
            "numpy.dtype": lambda *arguments: _Dtype(*arguments),
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy.core.multiarray.scalar": lambda dtype, data: _Array(data, dtype),
            "numpy.core.numeric._frombuffer": lambda *arguments: _Array(*arguments),
            "_codecs.encode": lambda text, _encoding: text,
        }
        wanted = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if wanted not in stand_ins:
            raise pr.InputError(
                f"{self._name} asks to run {module}.{name}, and a dataset may not run code. "
                "Use the original file, or one that holds only NumPy arrays, lists and text."
            )
        return stand_ins[wanted]
