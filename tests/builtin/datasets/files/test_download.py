import hashlib
import importlib
import socket

import attrs
import pytest

import pacrobust as pr
from pacrobust_builtin.datasets import svhn
from pacrobust_builtin.datasets.files.download import Remote, fetch
from tests import dataset_files as files

CONTENT = bytes(range(256)) * 1000


def offer(server, name, content=CONTENT):
    server.files[name] = content
    return Remote(f"{server.url}/{name}", hashlib.md5(content).hexdigest())


def kept(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def mirror(name, site, server, monkeypatch):
    """Point a dataset at the server, which offers the files of the same names in `site`."""
    module = importlib.import_module(f"pacrobust_builtin.datasets.{name.replace('-', '_')}")
    remotes = tuple(
        offer(server, remote.name, (site / remote.name).read_bytes())
        for remote in module.ORIGINAL.remotes
    )
    monkeypatch.setattr(module, "ORIGINAL", attrs.evolve(module.ORIGINAL, remotes=remotes))


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    files.write_standard(folder, 10, 5, extra=7)
    return folder


@pytest.mark.parametrize(
    "name", ["cifar10", "cifar100", "svhn", "tiny-imagenet", "mnist", "fashion-mnist"]
)
def test_a_download_is_what_load_needs(name, sites, server, root, load, monkeypatch):
    mirror(name, sites / name, server, monkeypatch)
    dataset = pr.registry.create("dataset", name)
    dataset.download(root)
    dataset.download(root / name)
    assert server.requests == list(server.files)
    assert kept(root) == [name]
    assert load(name).train.fingerprint() == load(name, sites).train.fingerprint()


def test_svhn_fetches_only_the_extra_split_that_it_lacks(sites, server, root, monkeypatch):
    files.write_svhn(root, form="parquet")
    content = (sites / "svhn" / "extra_32x32.mat").read_bytes()
    monkeypatch.setattr(svhn, "EXTRA", offer(server, "extra_32x32.mat", content))
    svhn.Svhn(extra=True).download(root)
    assert len(svhn.Svhn(extra=True).load(root).extra["extra"]) == 7
    assert server.requests == ["extra_32x32.mat"]


def test_progress_goes_to_stderr(server, root, capsys):
    fetch(offer(server, "a.bin"), root)
    assert (root / "a.bin").read_bytes() == CONTENT
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err


@pytest.mark.parametrize("fault", ["IncompleteRead", "does not match", "Not Found"])
def test_a_broken_download_leaves_nothing_and_can_be_repeated(fault, server, root):
    remote = offer(server, "a.bin")
    server.cut_at = 100_000 if fault == "IncompleteRead" else None
    server.files = {"does not match": {"a.bin": b"<html>"}, "Not Found": {}}.get(
        fault, server.files
    )
    with pytest.raises(pr.MissingDataError, match=f"{fault}.*put it in {root}"):
        fetch(remote, root)
    assert kept(root) == []
    server.cut_at = None
    fetch(offer(server, "a.bin"), root)
    assert kept(root) == ["a.bin"]


@pytest.mark.parametrize(("folder", "file"), [(0o775, 0o644), (0o700, 0o600)])
def test_whoever_can_read_the_folder_can_read_a_download(folder, file, server, root):
    root.chmod(folder)
    fetch(offer(server, "a.bin"), root)
    assert (root / "a.bin").stat().st_mode & 0o777 == file


def test_offline_the_error_names_the_file_and_its_place(root):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        remote = Remote(f"http://127.0.0.1:{silent.getsockname()[1]}/a.bin", "0")
        with pytest.raises(pr.MissingDataError, match=f"fetch a.bin .* put it in {root}"):
            fetch(remote, root)


def test_another_file_of_that_name_is_never_replaced(server, root):
    (root / "a.bin").write_bytes(b"mine")
    with pytest.raises(pr.InputError, match="checksum differs"):
        fetch(offer(server, "a.bin"), root)
    assert (root / "a.bin").read_bytes() == b"mine"


def test_a_folder_that_cannot_be_written_is_explained(server, root):
    (root / "file").touch()
    with pytest.raises(pr.InputError, match="writable folder"):
        fetch(offer(server, "a.bin"), root / "file" / "below")
