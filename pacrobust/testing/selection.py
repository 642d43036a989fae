"""From what `pacrobust plugin check` is given to a report on each component that it means."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from pacrobust.config.layers import Override
from pacrobust.config.structure import build, fields_of
from pacrobust.config.tables import Table, merge, nest
from pacrobust.discovery.index import index
from pacrobust.discovery.offer import Offer, canonical
from pacrobust.errors import InputError, nearest
from pacrobust.testing.checking import check
from pacrobust.testing.verdicts import CannotRun, Report, Verdict, run_check


def check_named(name: str, overrides: Sequence[Override], **where: Any) -> Iterator[Report]:
    """Check a plugin's file, a distribution, a suite's file or a component."""
    if name.lower().endswith(".toml"):
        _check_keys(overrides, [])
        yield check(Path(name), data=where["data"])
        return
    if failure := index().failures.get(canonical(name)):
        yield Report(f"plugin {canonical(name)}", (Verdict("loads", "failed", failure),))
    offers = _offers(name)
    if not offers and not failure:
        raise InputError(_unknown(name))
    _check_keys(overrides, offers)
    for offer in offers:
        yield _check_offer(offer, overrides, where)


def _offers(name: str) -> list[Offer]:
    if name.endswith(".py"):
        return index().add_file(Path(name))
    wanted, offers = canonical(name), index().offers
    provided = [offer for offer in offers if offer.provider == wanted]
    return provided or [offer for offer in offers if wanted in (offer.name, offer.qualified)]


def _unknown(name: str) -> str:
    known = {word for offer in index().offers for word in (offer.name, offer.provider)}
    failed = "".join(
        f"\nThe plugin {provider} may offer it, but failed to load: {why}"
        for provider, why in index().failures.items()
    )
    return (
        f"No installed plugin or component is named '{name}'. {nearest(name, known)}"
        f"Install the plugin with pip first, or give the path of its .py file.{failed}"
    )


def _check_keys(overrides: Sequence[Override], offers: Sequence[Offer]) -> None:
    if overrides:
        known = {
            key for offer in offers if offer.kind != "suite" for key in fields_of(offer.load())
        }
        for override in overrides:
            if _option(override) not in known:
                raise InputError(
                    f"--set {override.key}: nothing that is checked has this option. "
                    f"{nearest(override.key, known)}`pacrobust show KIND NAME` lists the options."
                )


def _check_offer(offer: Offer, overrides: Sequence[Override], where: dict[str, Any]) -> Report:
    name = index().name_of(offer)
    if offer.kind == "suite":
        return check(name, data=where["data"])
    made: list[Any] = []
    created = run_check("creation", lambda: made.append(_create(offer, overrides)))
    verdicts = check(made[0], **where).verdicts if made else (created,)
    return Report(f"{offer.kind} {name}", verdicts)


def _create(offer: Offer, overrides: Sequence[Override]) -> object:
    cls = index().load(offer.kind, offer.qualified)
    fields = fields_of(cls)
    table: Table = {}
    for override in overrides:
        if _option(override) in fields:
            table = merge(table, nest(override.key, override.value))
    for key, field in fields.items():
        if field.default is attrs.NOTHING and key not in table:
            raise CannotRun(f"No check ran: the option '{key}' is required. Add --set {key}=VALUE.")
    return build(cls, table)


def _option(override: Override) -> str:
    return override.key.partition(".")[0]
