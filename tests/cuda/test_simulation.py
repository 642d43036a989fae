"""The simulated device against what CUDA is documented to do, which a real one confirms."""

import numpy as np
import pytest
import torch

from pacrobust.core.precision import in_tf32, true_float32
from tests.simulated_cuda.arithmetic import to_tf32


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there, here: there + here,
        lambda there, here: here.add_(there.sum()),
        lambda there, here: torch.cat([there, here]),
        lambda there, here: here[there.long()],
        lambda there, _: there.uniform_(generator=torch.Generator()),
        lambda there, here: here.uniform_(generator=torch.Generator(there.device)),
        lambda there, _: there.numpy(),
    ],
)
def test_what_cuda_refuses(mistake, cuda):
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)device"):
        mistake(torch.ones(3, device=cuda), torch.ones(3))


def test_host_scalars_and_indices_are_allowed(cuda):
    there = torch.arange(3.0, device=cuda)
    assert (there * torch.tensor(2.0))[torch.tensor([2])].tolist() == [4.0]


@pytest.mark.parametrize(
    ("work", "waits"),
    [
        (lambda x: x.sum() * x, 0),
        (lambda x: torch.ones(3).pin_memory().to(x.device, non_blocking=True), 0),
        (lambda x: x.sum().item(), 1),
        (lambda x: x[x > 0], 1),
        (lambda x: x.nonzero(), 1),
        (lambda x: x.cpu(), 1),
        (lambda x: torch.tensor([1.0], device=x.device), 1),
    ],
)
def test_waits_are_counted(work, waits, simulated):
    work(torch.ones(3, device="cuda"))
    assert simulated.waits.total() == waits


def test_tf32_keeps_the_mantissa_of_float16_and_the_range_of_float32():
    values = np.random.default_rng(0).uniform(1, 1000, 1000).astype(np.float32)
    halves = torch.from_numpy(values.astype(np.float16).astype(np.float32))
    for scale in (-1.0, 2.0**60, 2.0**-60):
        assert torch.equal(to_tf32(torch.from_numpy(values) * scale), halves * scale)


def test_products_are_rounded_and_counted_by_torchs_flags(simulated):
    matrix = torch.full((4, 4), 1 + 2**-12, device="cuda")
    with in_tf32(matrix.device):
        assert float((matrix @ matrix)[0, 0]) == 4
        with true_float32(matrix.device):
            assert float((matrix @ matrix)[0, 0]) == pytest.approx(4 + 2**-9)
    assert simulated.flops == {"tf32": 128, "float32": 128}


def test_memory_is_charged_once_for_all_views_and_given_back(simulated):
    simulated.capacity = 500
    first = torch.ones(100, device="cuda")
    view = first[10:]
    del first
    with pytest.raises(torch.OutOfMemoryError):
        torch.ones(100, device="cuda")
    assert simulated.used == 400
    del view
    assert simulated.used == 0
