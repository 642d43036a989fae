import gzip
import struct
import tarfile
import zlib

import h5py
import numpy as np
import pytest

import pacrobust as pr
from pacrobust_builtin.datasets.files import limits
from tests import dataset_files as files


def test_members_write_nowhere_whatever_their_names(root, cache, load, assert_same):
    written = files.write_cifar10(root / "plain", form="binary")
    batches = {f"../{path.name}": path.read_bytes() for path in root.glob("plain/*/*")}
    strays = {"../../escaped": b"x", str(root / "escaped"): b"x"}
    files.write_tar(root / "cifar10" / "cifar-10-binary.tar.gz", batches | strays)
    before = set(root.rglob("*"))
    assert_same(load("cifar10").train, written["train"])
    assert set(root.rglob("*")) == before
    assert {path.suffix for path in cache.parent.rglob("*") if path.is_file()} <= {
        ".images",
        ".lock",
    }
    assert not (root.parent / "escaped").exists()


def test_a_link_in_an_archive_is_not_followed(root, load):
    files.write_cifar10(root / "plain", form="binary")
    with tarfile.open(root / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for path in root.glob("plain/*/*"):
            link = tarfile.TarInfo(path.name)
            link.type, link.linkname = tarfile.SYMTYPE, str(path)
            archive.addfile(link)
    with pytest.raises(pr.InputError, match="lacks data_batch_1"):
        load("cifar10")


def test_a_tar_file_is_refused_by_its_header(root, load):
    member = tarfile.TarInfo("data_batch_1")
    member.size = 2**32
    (root / "cifar-10-python.tar.gz").write_bytes(gzip.compress(member.tobuf()))
    with pytest.raises(pr.InputError, match="would expand"):
        load("cifar10")


def test_an_idx_file_is_refused_by_its_header(root, load):
    files.write_mnist(root / "mnist")
    header = struct.pack(">4I", 0x803, 2**31, 28, 28)
    (root / "mnist" / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header))
    with pytest.raises(pr.InputError, match="would expand"):
        load("mnist")


def test_an_hdf5_array_that_was_never_filled_is_refused(root, load):
    with h5py.File(root / "a.h5", "w") as file:
        file.create_dataset("images", (4, 10_000, 10_000, 3), np.uint8, chunks=True)
        file["labels"] = [0, 1, 0, 1]
    with pytest.raises(pr.InputError, match="would expand"):
        load("arrays", path=root / "a.h5")


def test_a_zip_file_is_held_to_the_limit(root, load, monkeypatch):
    np.savez_compressed(root / "a.npz", images=np.zeros((4, 512, 512), "u1"), labels=[0, 1, 0, 1])
    assert len(load("arrays", path=root / "a.npz").train) == 2
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 1000)
    with pytest.raises(pr.InputError, match="would expand"):
        load("arrays", path=root / "a.npz")


@pytest.mark.parametrize("side", [14_000, 100_000])
def test_a_huge_image_is_refused_by_its_header(side, root, load):
    files.write_folder(root)
    png = bytearray(files.encode(np.zeros((1, 8, 8), np.uint8)))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (root / "train" / "class000" / "huge.png").write_bytes(png)
    with pytest.raises(pr.InputError, match=r"huge\.png.*limit"):
        load("folder", path=root, size=8)
