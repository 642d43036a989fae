"""Reading a Dataset or a DataLoader once and in order, without touching anyone's randomness."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, default_collate

from pacrobust.core.streams import Streams
from pacrobust.errors import InputError

_BATCH_SIZE = 256
_COMPARED = 32
_WRAPPED = ("dataset", "datasets", "transform", "transforms")
_STREAMS = Streams(0, torch.device("cpu"))


def as_array(values: object) -> NDArray[Any]:
    """Return a tensor or a sequence as an array on the host."""
    if isinstance(values, Tensor):
        tensor = values.detach().cpu()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"The examples do not form one array: {error}") from error


def read_all(data: Any, *, training: bool) -> tuple[NDArray[Any], NDArray[Any], bool]:
    """Return all images, their labels, and whether a second reading gave other images."""
    loader = data if isinstance(data, DataLoader) else _loader_of(data)
    _refuse_normalization(loader.dataset)
    with _STREAMS.as_global("reading"):
        if _is_opaque(loader):
            return *_joined(_read_as_it_is(loader, training)), False
        order = _order(loader, training)
        images, labels = _joined(_in_order(loader, order, loader.num_workers))
        again, _ = _joined(_in_order(loader, order[:_COMPARED], 0))
    return images, labels, not np.array_equal(again, images[: len(again)], equal_nan=True)


def _loader_of(data: Any) -> DataLoader[Any]:
    indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    plain = isinstance(data, Tensor | np.ndarray | str | bytes | Mapping)
    if plain or not (indexed or isinstance(data, IterableDataset)):
        raise InputError(
            f"The data is a {type(data).__name__}. Pass (images, labels), a Dataset or a "
            "DataLoader."
        )
    return DataLoader(data, _BATCH_SIZE, collate_fn=_collate)


def _collate(items: list[Any]) -> Any:
    try:
        return default_collate(items)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"The dataset's items do not form a batch: {error}\nEach must be (image, label), with "
            "tensors of one size: use transforms such as Resize and ToTensor."
        ) from error


def _refuse_normalization(holder: Any, depth: int = 0) -> None:
    """Look through subsets and composed transforms, since the pixel range may not show it."""
    if type(holder).__name__ == "Normalize" and hasattr(holder, "mean") and hasattr(holder, "std"):
        if as_array(holder.mean).any() or (as_array(holder.std) != 1).any():
            raise InputError(
                f"The dataset's transform normalises: {holder}. Remove that step and make it the "
                "model's first layer, so that images and the radius are in pixel units."
            )
    elif depth < 8:
        if isinstance(holder, list | tuple | torch.nn.Sequential):
            parts = list(holder[:_COMPARED])
        else:
            parts = [vars(holder).get(name) for name in _WRAPPED if hasattr(holder, "__dict__")]
        for part in parts:
            _refuse_normalization(part, depth + 1)


def _is_opaque(loader: DataLoader[Any]) -> bool:
    """Say whether only the loader itself can produce its batches."""
    own_iteration = type(loader).__iter__ is not DataLoader.__iter__
    unbatched = loader.batch_sampler is None
    return own_iteration or unbatched or isinstance(loader.dataset, IterableDataset)


def _read_as_it_is(loader: DataLoader[Any], training: bool) -> Iterable[Any]:
    if loader.drop_last and not training:
        raise InputError("This DataLoader may drop its last images. Set drop_last=False.")
    clone = copy.copy(loader)
    clone.generator, clone._iterator = _STREAMS.on_host("workers"), None
    generators = [getattr(loader.sampler, "generator", None), loader.generator]
    states = [(each, each.get_state()) for each in generators if each is not None]
    try:
        return list(clone)
    finally:
        for generator, state in states:
            generator.set_state(state)


def _order(loader: DataLoader[Any], training: bool) -> list[int]:
    """Return the positions that a loader covers, sorted. A copy of its sampler is asked."""
    shared = {id(loader.dataset): loader.dataset}
    first, second = (copy.deepcopy(loader.batch_sampler, dict(shared)) for _ in range(2))
    if loader.batch_size is None:
        passes = [[i for batch in each or () for i in batch] for each in (first, second)]
    else:
        sampler = copy.deepcopy(loader.sampler, shared)
        passes = [list(sampler), list(sampler)]
    order, other = (sorted(map(int, each)) for each in passes)
    if order != other or len(set(order)) < len(order):
        raise InputError(
            "This DataLoader's sampler repeats or skips images at random, so it is no fixed set of "
            "examples. Pass loader.dataset, or a Subset of it."
        )
    if getattr(loader.sampler, "num_replicas", 1) > 1:
        raise InputError("This DataLoader holds one process's share. Pass loader.dataset.")
    dropped = len(order) % (loader.batch_size or 1) if loader.drop_last else 0
    if dropped and not training:
        raise InputError(
            f"This DataLoader drops {dropped} of its {len(order)} images. Set drop_last=False."
        )
    return order


def _in_order(loader: DataLoader[Any], order: list[int], workers: int) -> DataLoader[Any]:
    return DataLoader(
        loader.dataset,
        loader.batch_size or _BATCH_SIZE,
        sampler=order,
        num_workers=workers,
        collate_fn=loader.collate_fn,
        worker_init_fn=loader.worker_init_fn,
        generator=_STREAMS.on_host("workers"),
    )


def _joined(batches: Iterable[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    pairs = list(_pairs(batches))
    if not pairs:
        raise InputError("There are no images: the dataset is empty.")
    shapes = {images.shape[1:] for images, _ in pairs}
    if len(shapes) > 1:
        raise InputError(f"The images have several shapes: {sorted(shapes)}. Resize them to one.")
    return np.concatenate([p[0] for p in pairs]), np.concatenate([p[1] for p in pairs])


def _pairs(batches: Iterable[Any]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            size = f" of {len(batch)}" if isinstance(batch, tuple | list | Mapping) else ""
            raise InputError(
                f"Each item of the dataset must be (image, label), not a {type(batch).__name__}"
                f"{size}. Wrap the dataset, or pass (images, labels)."
            )
        images, labels = as_array(batch[0]).copy(), as_array(batch[1]).copy()
        yield (images[None], labels[None]) if labels.ndim == 0 else (images, labels)
