import socket

import pytest

import pacrobust as pr
from pacrobust.testing import check
from tests.testing.variants import Linear, Noise, doing, variant


def test_missing_data_is_skipped_and_not_downloaded():
    def load(_, root):
        raise pr.MissingDataError("Put images.npz there.")

    report = check(variant(Noise, load=load, download=lambda *_: pytest.fail("It downloaded.")))
    assert len(report.skipped) == 4
    assert all("Put images.npz there." in reason for reason in report.skipped.values())
    report.require(allow_skips=True)
    with pytest.raises(AssertionError, match="skipped"):
        report.require()


def test_a_model_that_would_download_is_skipped():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        report = check(doing(lambda _: socket.create_connection(address).close(), Linear, "build"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "never download" in report.skipped["shapes"]
