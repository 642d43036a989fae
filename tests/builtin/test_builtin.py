import pytest
from torch import nn

import pacrobust as pr
from pacrobust.discovery.index import BUILT_IN, index
from pacrobust.testing import check
from tests import dataset_files

BUILT_INS = [(offer.kind, offer.name) for offer in index().offers if offer.provider == BUILT_IN]
FAST = {"attack": {"steps": 2}}
OPTIONS = {
    **dict.fromkeys(["alp", "mart", "pgd-at", "trades"], FAST),
    **dict.fromkeys(["awp", "semi-supervised"], {"base": FAST}),  # noqa: RUF024
    "at-pr": {"attack": {"candidates": 1}},
    "widest": {"candidates": 2},
    "apgd": {"steps": 5, "targets": 2},
    "ensemble": {"passes": 30},
    "square": {"queries": 10},
    "bpda": {"base": {"name": "pgd", "steps": 2}},
    "eot": {"base": {"name": "pgd", "steps": 2}, "draws": 2},
    "average-flatness": {"draws": 1, "size": 4},
    **dict.fromkeys(["local-linearity", "worst-flatness"], {"steps": 1}),  # noqa: RUF024
    "gradient-snr": {"size": 3},
    "gap-estimate": {"lines": 1},
    "gradient-noise": {"top": 1, "base": "fgsm-at"},
    "gap-growth": {"points": 1, "top": 1, "attack": "fgsm", "estimator": {"max_products": 3}},
    "wrn": {"depth": 10, "width": 1},
    "preact-resnet": {"widths": [8, 16], "depths": [1, 1]},
    "timm": {"architecture": "test_resnet", "resize": 32},
}
# That module has layer norm, through which no path can be followed.
DECLINE_OWN_MODULE = ("frobenius-product", "path-norm", "spectral-product")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    dataset_files.write_standard(root, 200, 10)
    own = tmp_path_factory.mktemp("own")
    dataset_files.write_folder(own / "folder")
    dataset_files.write_arrays(own / "arrays.npz")
    return root, {"folder": {"path": own / "folder"}, "arrays": {"path": own / "arrays.npz"}}


@pytest.mark.parametrize(("kind", "name"), BUILT_INS)
def test_every_built_in_keeps_its_contract(kind, name, data):
    root, paths = data
    if name in ("autoattack", "cifar10-baselines"):
        pytest.importorskip("pyautoattack")
    options = (OPTIONS | paths).get(name, {})
    if name == "transfer":
        options = {"source": nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 7))}
    subject = name if kind == "suite" else pr.registry.create(kind, name, **options)
    side = 4 if kind == "model" else 8
    report = check(subject, data=root, spec=pr.Spec(channels=3, height=side, width=side, classes=7))
    assert not report.failed, report
    declined = dict.fromkeys(DECLINE_OWN_MODULE, "a user's own module")
    declined |= dict.fromkeys(["autoattack", "ensemble", "transfer"], "training")
    assert list(report.skipped) == ([declined[name]] if name in declined else []), report
