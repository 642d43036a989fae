import pytest

import pacrobust as pr
from pacrobust.core.network import Network
from pacrobust.core.splits import make_splits
from pacrobust.core.streams import Streams
from pacrobust.measuring.measurements import take
from tests.small import CPU, random_split

STD = 0.25


def measured(name, module, norm="linf", **options):
    # 200 images make two batches of unequal size.
    data = pr.Data(train=random_split(200), test=random_split(30, seed=1), classes=tuple("abc"))
    snapshot = pr.Snapshot(
        network=Network(module, pr.Normalization(0.0, STD), CPU),
        splits=make_splits(data, train_size=None, test_size=None, validation=0),
        threat=pr.Threat(norm=norm, radius=0.1),
        method=pr.registry.create("method", "standard"),
        streams=Streams(0, CPU),
        attack=pr.registry.create("attack", "fgsm"),
        restore=pytest.fail,
    )
    return take(pr.registry.create("measurement", name, **options), snapshot), snapshot
