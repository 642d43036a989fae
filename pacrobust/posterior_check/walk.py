"""One run of SGD at a fixed rate, with the drops that branch off it and the probes along it."""

import itertools
import math
from collections.abc import Callable, Iterator

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.config.check import CheckSettings, Order
from pacrobust.config.settings import ProbeSettings
from pacrobust.core.batch import Batch
from pacrobust.core.feed import Feed
from pacrobust.core.progress import Progress
from pacrobust.curvature.probing import ProbeResult
from pacrobust.curvature.projection import project
from pacrobust.errors import DivergedError
from pacrobust.posterior_check.chain import Chain
from pacrobust.posterior_check.drift import Station, visit
from pacrobust.theory.arguments import Floats


@attrs.frozen(kw_only=True, eq=False)
class Route:
    """When a walk does what. Steps are counted from its first, which begins an epoch.

    Attributes:
        epoch_steps: The batches that it takes from each epoch; 1 if they are independent.
        burn_in: The steps before the record begins.
        steps: The recorded steps.
        drops: The steps after which a copy branches off.
        probes: The steps after which it is probed.
    """

    order: Order
    lr: float
    lr_after: float
    epoch_steps: int
    burn_in: int
    steps: int
    drops: NDArray[np.int64]
    drop_steps: int
    probes: NDArray[np.int64]

    @classmethod
    def of(
        cls,
        order: Order,
        lr: float,
        settings: CheckSettings,
        *,
        epoch_steps: int,
        burn_in: int,
        steps: int,
    ) -> "Route":
        """Spread the drops and probes evenly. Drops end an epoch if there are epochs enough."""
        epochs = math.ceil(steps / epoch_steps)
        steps = epochs * epoch_steps
        drops = burn_in + _middles(settings.drops, steps)
        if settings.drops <= epochs:
            drops = (burn_in // epoch_steps + _middles(settings.drops, epochs)) * epoch_steps
        return cls(
            order=order,
            lr=lr,
            lr_after=lr * settings.drop_factor,
            epoch_steps=epoch_steps,
            burn_in=burn_in,
            steps=steps,
            drops=drops,
            drop_steps=max(settings.after_drop) if settings.drops else 0,
            probes=burn_in + _middles(settings.probes, steps),
        )


@attrs.frozen(eq=False)
class Walk:
    """Where SGD stood along each eigenvector.

    Attributes:
        places: (steps, modes), at the fixed rate.
        after_drops: (drops, steps after the drop from 0, modes).
        stations: The probes.
    """

    places: Floats
    after_drops: Floats
    stations: list[Station]


def walk(
    chain: Chain, first: ProbeResult, route: Route, settings: ProbeSettings, progress: Progress
) -> Walk:
    """Take a chain along a route, or raise `DivergedError`."""
    start, batches = chain.weights(), _batches(chain.trainer.feed, route)
    places: list[Floats] = []
    stations: list[Station] = []
    after_drops = []

    def advance(moving: Chain, batch: Batch, lr: float) -> Floats:
        moving.step(batch, lr, route.order)
        progress.tick()
        place = project(first.vectors, moving.weights() - start).cpu().double().numpy()
        if not np.isfinite(place).all():
            raise DivergedError(f"It diverged after {len(places)} steps. Check at a lower rate.")
        return place

    total = route.burn_in + route.steps
    with progress.stage(f"SGD, {route.order}", total + len(route.drops) * route.drop_steps):
        for done in range(1, total + 1):
            places.append(advance(chain, next(batches), route.lr))
            if done in route.drops:
                batches, ahead = itertools.tee(batches)
                after_drops.append([places[-1], *_drop(chain.branch(), ahead, route, advance)])
                del ahead  # it would keep every later batch alive
            if done in route.probes:
                spread = np.std(places[route.burn_in :], axis=0)
                with progress.stage(f"probe {len(stations) + 1} of {len(route.probes)}"):
                    found = visit(chain, first, spread, settings, route.order, progress.tick)
                stations.append(found)
    return Walk(np.array(places[route.burn_in :]), np.array(after_drops), stations)


def _drop(
    branch: Chain,
    batches: Iterator[Batch],
    route: Route,
    advance: Callable[[Chain, Batch, float], Floats],
) -> list[Floats]:
    return [advance(branch, next(batches), route.lr_after) for _ in range(route.drop_steps)]


def _batches(feed: Feed, route: Route) -> Iterator[Batch]:
    if route.order == "independent":
        yield from feed.independent("check")
    for epoch in itertools.count():
        yield from itertools.islice(feed.epoch("check", epoch), route.epoch_steps)


def _middles(count: int, length: int) -> NDArray[np.int64]:
    """Return `count` different numbers from 1 to `length`, in the middles of equal stretches."""
    return 1 + (2 * np.arange(count, dtype=np.int64) + 1) * length // (2 * max(count, 1))
