import pytest

import pacrobust as pr
from tests import dataset_files as files


def test_svhn_reads_extra_only_when_asked(root, load, assert_same):
    files.write_svhn(root)
    with pytest.raises(pr.MissingDataError, match=r"extra_32x32\.mat"):
        load("svhn", extra=True)
    (root / "extra_32x32.mat").write_bytes(b"damaged")
    assert load("svhn").extra == {}
    written = files.write_svhn(root, extra=700)  # more than one piece
    assert_same(load("svhn", extra=True).extra["extra"], written["extra"])
