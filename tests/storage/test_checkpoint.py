import torch

from pacrobust.storage import checkpoint
from tests.small import bench, faulty


def test_a_checkpoint_opens_with_torch_alone(tmp_path, finished):
    saved = torch.load(tmp_path / "out/at-seed0" / checkpoint.FILE_NAME, weights_only=True)
    assert (saved["format"], saved["trainer"]["epoch"]) == (1, 4)


def test_state_that_could_not_be_resumed_fails_in_the_first_epoch(tmp_path):
    run = bench(tmp_path, more=faulty("state"))["bad", 0]
    assert run.status == "failed"
    assert "context.state['counts'][0] holds a ndarray" in run.notes[-1].text
