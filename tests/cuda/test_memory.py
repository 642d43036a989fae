"""What goes on when the simulated device's memory runs out."""

import pytest
import torch
from torch import nn

import pacrobust as pr
from pacrobust.curvature import bound, probing

IMAGES = torch.rand(64, 1, 4, 4, generator=torch.Generator().manual_seed(0))
DATA = IMAGES, IMAGES[:, 0, 0, :3].argmax(1)
TOP = 8


def wide():
    """Return 20,000 parameters, whose features for 8 images weigh far less."""
    torch.manual_seed(0)
    layers = nn.Linear(16, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 3)
    return nn.Sequential(nn.Flatten(), *layers)


VECTOR = sum(parameter.nbytes for parameter in wide().parameters())


def probe(device, products="exact"):
    sgd = {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.0, "batch_size": 8}
    sample = {"batches": 1, "noise_batches": TOP + 1, "trace_vectors": 2, "draws": 1, "density": 2}
    estimator = {"name": "lanczos", "products": products, "recheck": False}
    return pr.probe(
        wide(), DATA, radius=0, top=TOP, estimator=estimator, device=device, **sgd, **sample
    )


@pytest.fixture(scope="module")
def expected():
    return probe("cpu")


def assert_alike(found, expected):
    assert found.notes == ()
    assert found.eigenvalues == pytest.approx(expected.eigenvalues, rel=1e-3)
    for name, error in (("hessian_trace", expected.estimated_bound.trace_error), ("drawn_risk", 0)):
        ours, theirs = (getattr(each.estimated_bound, name) for each in (found, expected))
        assert ours == pytest.approx(theirs, rel=1e-2, abs=error)
    assert found.density is not None


@pytest.mark.parametrize("products", ["exact", "differences"])
def test_a_probe_fits_a_device_with_no_room_for_its_modes(products, expected, simulated, caplog):
    simulated.capacity = (TOP + 2) * VECTOR
    assert_alike(probe("cuda", products), expected)
    assert "on the host" in caplog.text


@pytest.mark.parametrize(
    ("owner", "stage"),
    [(probing, "noise_along"), (bound, "estimate"), (bound, "with_draws"), (probing, "_density")],
)
def test_modes_that_were_found_on_the_device_make_room_for_a_later_stage(
    owner, stage, expected, simulated, monkeypatch, caplog
):
    original, crowded = getattr(owner, stage), []

    def crowding(*args, **kwargs):
        if not crowded:
            crowded.append(True)
            simulated.capacity = simulated.used + VECTOR / 2
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, stage, crowding)
    assert_alike(probe("cuda"), expected)
    assert caplog.text.count("ran out of memory") == 1


@pytest.mark.filterwarnings("ignore::pacrobust.RobustnessWarning")
def test_an_evaluation_goes_on_in_pieces(simulated, caplog):
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 256, 1), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(256, 3))
    expected = pr.evaluate(model, DATA, radius=0.1, attacks="fgsm", device="cuda")
    simulated.capacity = simulated.peak * 0.7
    found = pr.evaluate(model, DATA, radius=0.1, attacks="fgsm", device="cuda")
    assert "Out of memory" in caplog.text
    assert found.robust.tolist() == expected.robust.tolist()
