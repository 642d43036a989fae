import pytest

import pacrobust as pr
from pacrobust.core import device as devices


def test_a_missing_device_is_an_error_and_no_fallback():
    with pytest.raises(pr.InputError, match="no device 'cuda:99'"):
        devices.select("cuda:99")
