"""Pickles of NumPy arrays, read without running code.

A pickle can call only the few stand-ins below, which record their arguments. Not even NumPy sees
its state, since a forged dtype or object array can corrupt memory.
"""

import pickle
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

import pacrobust as pr


def read_pickle(file: IO[bytes], name: object) -> dict[str, Any]:
    """Return a pickled dictionary of arrays, lists and text."""
    content = _Unpickler(file, name).load()
    if not isinstance(content, dict):
        raise pr.InputError(f"{name} does not hold a dictionary. Replace it with the original.")
    return {
        key.decode("latin1") if isinstance(key, bytes) else str(key): _resolve(value)
        for key, value in content.items()
    }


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

    def build(self) -> NDArray[Any]:
        data = self.data.encode("latin1") if isinstance(self.data, str) else self.data
        values = np.frombuffer(data, self.dtype.build())
        return np.asarray(values.reshape(self.shape, order=self.order))


def _resolve(value: Any) -> Any:
    if isinstance(value, list):
        return [item.build() if isinstance(item, _Array) else item for item in value]
    return value.build() if isinstance(value, _Array) else value


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], name: object) -> None:
        super().__init__(file, encoding="latin1")
        self._name = name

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
