"""What a measurement must do."""

import functools
from typing import Any

from pacrobust.core.interfaces import Model
from pacrobust.core.measurement import Measurement
from pacrobust.core.snapshot import Snapshot
from pacrobust.core.threat import Threat
from pacrobust.loading.trainer import snapshot_of
from pacrobust.measuring.measurements import Taken, add_row, check_measurements, take
from pacrobust.results.measurement import Measured
from pacrobust.testing import effects
from pacrobust.testing.case import Case, Checks
from pacrobust.testing.samples import L2, LINF, CrossEntropy, OwnModule, SmallNetwork
from pacrobust.testing.tiny_run import new_run, train_until
from pacrobust.testing.verdicts import FaultError, may_decline

_BATCH_NORM = SmallNetwork()
_GENERATOR = "Pass generator=snapshot.generator to every random call."


def _outputs(model: Model, threat: Threat, case: Case[Measurement]) -> None:
    """Store two epochs' rows, as a run does."""
    measurement, rows = case.fresh(), Measured({}, ())
    check_measurements([measurement])
    for epochs in (1, 2):
        snapshot = _snapshot(case, epochs, model, threat)
        add_row(rows, measurement, snapshot, _take(measurement, snapshot))


def _determinism(case: Case[Measurement]) -> None:
    """A resumed run, and one that is measured afterwards, have not seen the earlier epochs."""
    used, early, late = case.fresh(), _snapshot(case, 1), _snapshot(case, 2)
    first = _numbers(_take(case.fresh(), late))
    _take(used, early)
    if not effects.same(first, _numbers(_take(used, late))):
        raise FaultError(
            "One snapshot gave two different answers. Keep nothing between calls, on the "
            f"measurement or in a global. {_GENERATOR}"
        )


def _side_effects(case: Case[Measurement]) -> None:
    """The engine puts the global generators back, so this calls `measure` itself."""
    snapshot = _snapshot(case, 1)
    with effects.unchanged("measure", effects.generators(_GENERATOR)), may_decline("the run"):
        case.fresh().measure(snapshot.private_copy("check"))


def _snapshot(
    case: Case[Measurement], epochs: int, model: Model = _BATCH_NORM, threat: Threat = LINF
) -> Snapshot:
    trainer, splits, config = new_run(case, CrossEntropy(), model, threat, validation=8)
    return snapshot_of(train_until(trainer, epochs), splits, config)


def _take(measurement: Measurement, snapshot: Snapshot) -> Taken:
    with may_decline("the run"):
        return take(measurement, snapshot)


def _numbers(taken: Taken) -> dict[str, Any]:
    return {name: values.tolist() for name, values in taken.values.items()}


CHECKS: Checks[Measurement] = {
    "outputs": functools.partial(_outputs, _BATCH_NORM, LINF),
    "l2 threat": functools.partial(_outputs, _BATCH_NORM, L2),
    "a user's own module": functools.partial(_outputs, OwnModule(), LINF),
    "determinism": _determinism,
    "side effects": _side_effects,
}
