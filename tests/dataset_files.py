"""Small synthetic datasets in the on-disk formats of the real ones.

Each `write_<dataset>(folder, train, test, form=...)` fills `folder` as a download would, and
returns what it wrote as {split: Examples}. Name the folder after the dataset and give either it or
its parent as the data folder. Classes take turns, and each has a pattern that can be learnt.
"""

import gzip
import io
import json
import pickle
import struct
import tarfile
import zipfile
from typing import NamedTuple

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
from PIL import Image

from pacrobust_builtin.datasets import cifar100

CIFAR_FORMS = ("python", "python-archive", "binary", "binary-archive", "parquet")
CIFAR10_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
DIGITS = tuple("0123456789")
WNIDS = tuple(f"n{1_000_000 + 37 * index:08d}" for index in range(200))


class Examples(NamedTuple):
    images: np.ndarray  # uint8, (N, channels, height, width)
    labels: np.ndarray


def examples(count, shape=(3, 32, 32), classes=10, seed=0):
    labels = np.arange(count) % classes
    patterns = np.random.default_rng(0).integers(0, 192, (classes, *shape), dtype=np.uint8)
    noise = np.random.default_rng([1, seed]).integers(0, 64, (count, *shape), dtype=np.uint8)
    return Examples(patterns[labels] + noise, labels)


def write_standard(root, train, test, extra=0):
    """Write all six published datasets below `root`, each as its download leaves it."""
    write_cifar10(root / "cifar10", train, test, form="python-archive")
    write_cifar100(root / "cifar100", train, test, form="python-archive", seed=1)
    write_svhn(root / "svhn", train, test, extra=extra, seed=2)
    write_tiny_imagenet(root / "tiny-imagenet", train, test, form="zip")
    write_mnist(root / "mnist", train, test)
    write_mnist(root / "fashion-mnist", train, test, seed=1)


def write_cifar10(folder, train=20, test=10, *, form="python", seed=0):
    splits = _splits((3, 32, 32), 10, seed, train=train, test=test)
    if form == "parquet":
        return _write_tables(folder, splits, CIFAR10_CLASSES, image="img")
    parts = zip(*(np.array_split(column, 5) for column in splits["train"]), strict=True)
    batches = {f"data_batch_{n}": part for n, part in enumerate(parts, 1)}
    batches["test_batch"] = splits["test"]
    if form.startswith("python"):
        files = {name: _python_batch(x, labels=y) for name, (x, y) in batches.items()}
        files["batches.meta"] = pickle.dumps({"label_names": list(CIFAR10_CLASSES)}, 2)
        _write_cifar(folder, form, "cifar-10-python", "cifar-10-batches-py", files)
    else:
        files = {f"{name}.bin": _binary_batch(x, y) for name, (x, y) in batches.items()}
        files["batches.meta.txt"] = "\n".join(CIFAR10_CLASSES).encode()
        _write_cifar(folder, form, "cifar-10-binary", "cifar-10-batches-bin", files)
    return splits


def write_cifar100(folder, train=100, test=10, *, form="python", seed=0):
    splits = _splits((3, 32, 32), 100, seed, train=train, test=test)
    names = cifar100.ORIGINAL.classes
    if form == "parquet":
        return _write_tables(folder, splits, names, image="img", label="fine_label")
    if form.startswith("python"):
        files = {
            name: _python_batch(x, fine_labels=y, coarse_labels=y // 5)
            for name, (x, y) in splits.items()
        }
        files["meta"] = pickle.dumps({"fine_label_names": list(names)}, 2)
        _write_cifar(folder, form, "cifar-100-python", "cifar-100-python", files)
    else:
        files = {f"{name}.bin": _binary_batch(x, y // 5, y) for name, (x, y) in splits.items()}
        files["fine_label_names.txt"] = "\n".join(names).encode()
        _write_cifar(folder, form, "cifar-100-binary", "cifar-100-binary", files)
    return splits


def write_svhn(folder, train=20, test=10, *, extra=0, form="mat", seed=0):
    """`form` is "mat", "mat-plain" (not compressed) or "parquet"."""
    splits = _splits((3, 32, 32), 10, seed, train=train, test=test, extra=extra)
    if form == "parquet":
        return _write_tables(folder / "cropped_digits", splits, DIGITS)
    folder.mkdir(parents=True, exist_ok=True)
    for name, (images, labels) in splits.items():
        column = np.where(labels == 0, 10, labels).astype(np.uint8)[:, None]
        content = {"X": images.transpose(2, 3, 1, 0), "y": column}
        scipy.io.savemat(folder / f"{name}_32x32.mat", content, do_compression=form == "mat")
    return splits


def write_tiny_imagenet(folder, train=200, test=10, *, form="folder", seed=0):
    """`form` is "folder", "zip" or "parquet". Each split's first image is grey."""
    splits = _splits((3, 64, 64), 200, seed, train=train, test=test)
    order = np.argsort(splits["train"].labels, kind="stable")
    splits["train"] = Examples(*(column[order] for column in splits["train"]))
    jpegs = {
        name: [encode(image[: 3 if row else 1], "JPEG") for row, image in enumerate(split.images)]
        for name, split in splits.items()
    }
    for name, split in splits.items():  # JPEG is lossy
        decoded = [np.array(Image.open(io.BytesIO(jpeg)).convert("RGB")) for jpeg in jpegs[name]]
        split.images[:] = np.stack(decoded).transpose(0, 3, 1, 2)
    if form == "parquet":
        for name, stem in (("train", "train"), ("test", "valid")):
            path = folder / "data" / f"{stem}-00000-of-00001-1359597a978bc4fa.parquet"
            write_table(path, jpegs[name], splits[name].labels, WNIDS)
        return splits
    files = {"wnids.txt": "\n".join(reversed(WNIDS)).encode(), "words.txt": b""}
    for row, label in enumerate(splits["train"].labels):
        wnid = WNIDS[label]
        files[f"train/{wnid}/images/{wnid}_{row:05d}.JPEG"] = jpegs["train"][row]
        files[f"train/{wnid}/{wnid}_boxes.txt"] = b""
    files |= {f"val/images/val_{row:05d}.JPEG": jpeg for row, jpeg in enumerate(jpegs["test"])}
    files["val/val_annotations.txt"] = "".join(
        f"val_{row:05d}.JPEG\t{WNIDS[label]}\t0\t0\t63\t63\n"
        for row, label in enumerate(splits["test"].labels)
    ).encode()
    files["test/images/test_0.JPEG"] = jpegs["test"][0]
    if form == "folder":
        write_files(folder / "tiny-imagenet-200", files)
        return splits
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "tiny-imagenet-200.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"tiny-imagenet-200/{name}", content)
    return splits


def write_mnist(folder, train=20, test=10, *, form="gzip", seed=0):
    """Also for Fashion-MNIST: the folder's name decides. `form` is "gzip" or "plain"."""
    splits = _splits((1, 28, 28), 10, seed, train=train, test=test)
    for stem, (images, labels) in zip(("train", "t10k"), splits.values(), strict=True):
        write_idx(folder / f"{stem}-images-idx3-ubyte", images[:, 0], form)
        write_idx(folder / f"{stem}-labels-idx1-ubyte", labels, form)
    return splits


def write_folder(folder, train=12, test=6, *, val=0, shape=(3, 8, 8), classes=3, seed=0):
    """Write <split>/class<N>/<row>.png. Reading gives the rows sorted by class."""
    splits = _splits(shape, classes, seed, train=train, test=test, val=val)
    for name, split in splits.items():
        for row, (image, label) in enumerate(zip(*split, strict=True)):
            write_files(folder, {f"{name}/class{label:03d}/{row:05d}.png": encode(image)})
    return splits


def write_arrays(path, train=12, test=6, *, val=0, shape=(3, 8, 8), classes=3, seed=0):
    """Write an .npz or .h5 with MedMNIST's keys or, without a suffix, a folder of Parquet files."""
    splits = _splits(shape, classes, seed, train=train, test=test, val=val)
    if not path.suffix:
        return _write_tables(path, splits, None)
    arrays = {}
    for name, (images, labels) in splits.items():
        arrays[f"{name}_images"] = images.transpose(0, 2, 3, 1)
        arrays[f"{name}_labels"] = labels[:, None]
    save_arrays(path, arrays)
    return splits


def write_pool(path, count=20, *, labelled=True, shape=(3, 32, 32), classes=10, seed=7):
    """Write an .npz like the DDPM and EDM sets or, for another suffix, Carmon et al.'s pickle."""
    pool = examples(count, shape, classes, seed)
    keys = ("image", "label") if path.suffix == ".npz" else ("data", "extrapolated_targets")
    content = {keys[0]: np.ascontiguousarray(pool.images.transpose(0, 2, 3, 1))}
    if labelled:
        content[keys[1]] = pool.labels
    if path.suffix == ".npz":
        save_arrays(path, content)
    else:
        write_files(path.parent, {path.name: pickle.dumps(content, 3)})
    return pool


def encode(image, kind="PNG"):
    """Return the file of an image of shape (channels, height, width)."""
    file = io.BytesIO()
    Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0)).save(file, kind)
    return file.getvalue()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def write_tar(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_idx(path, array, form="gzip"):
    content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    content += array.astype(np.uint8).tobytes()
    packed = {f"{path.name}.gz": gzip.compress(content, 1)}
    write_files(path.parent, packed if form == "gzip" else {path.name: content})


def write_table(path, encoded, labels, names, *, image="image", label="label"):
    features = {image: {"_type": "Image"}, label: {"dtype": "int64", "_type": "Value"}}
    if names:
        features[label] = {"names": list(names), "_type": "ClassLabel"}
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    table = pa.table(
        {image: pa.array([{"bytes": file} for file in encoded], kind), label: labels},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def save_arrays(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npz":
        np.savez(path, **arrays)
        return
    with h5py.File(path, "w") as file:
        file.update(arrays)


def _splits(shape, classes, seed, **counts):
    return {
        name: examples(count, shape, classes, 10 * seed + index)
        for index, (name, count) in enumerate(counts.items())
        if count
    }


def _write_tables(folder, splits, names, **columns):
    for name, (images, labels) in splits.items():
        path = folder / f"{name}-00000-of-00001.parquet"
        write_table(path, map(encode, images), labels, names, **columns)
    return splits


def _write_cifar(folder, form, archive, inner, files):
    files = {f"{inner}/{name}": content for name, content in files.items()}
    if form.endswith("archive"):
        # A tar file's members need not be in order.
        write_tar(folder / f"{archive}.tar.gz", dict(reversed(files.items())))
    else:
        write_files(folder, files)


def _binary_batch(images, *labels):
    return np.column_stack([*labels, images.reshape(len(images), -1)]).astype(np.uint8).tobytes()


def _python_batch(images, **labels):
    """Return the pickle that Python 2 wrote, whose strings no Python 3 pickler can produce."""

    def text(content):
        if len(content) < 256:
            return pickle.SHORT_BINSTRING + bytes([len(content)]) + content
        return pickle.BINSTRING + struct.pack("<i", len(content)) + content

    def number(value):
        return pickle.BININT + struct.pack("<i", value)

    def row(*items):
        return pickle.MARK + b"".join(items) + pickle.TUPLE

    dtype = b"cnumpy\ndtype\n" + row(text(b"u1"), number(0), number(1)) + pickle.REDUCE
    dtype += row(number(3), text(b"|"), pickle.NONE * 3, number(-1) * 2, number(0)) + pickle.BUILD
    array = b"cnumpy.core.multiarray\n_reconstruct\n"
    array += row(b"cnumpy\nndarray\n", row(number(0)), text(b"b")) + pickle.REDUCE
    shape = row(number(len(images)), number(3072))
    array += row(number(1), shape, dtype, pickle.NEWFALSE, text(images.tobytes())) + pickle.BUILD
    items = text(b"data") + array + text(b"batch_label") + text(b"a batch")
    for key, values in labels.items():
        items += text(key.encode()) + pickle.MARK + b"".join(map(number, values)) + pickle.LIST
    return pickle.PROTO + b"\2" + pickle.MARK + items + pickle.DICT + pickle.STOP
