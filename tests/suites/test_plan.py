import pytest

import pacrobust as pr
from tests.small import bench


def test_a_mistake_in_the_last_run_stops_the_suite_before_the_first(tmp_path):
    with pytest.raises(pr.InputError, match=r"Run 'z'.*train_size = 5000"):
        bench(tmp_path, more='[runs.z]\nmethod = "awp"\ndataset.train_size = 5000')
    assert not (tmp_path / "out").exists()
