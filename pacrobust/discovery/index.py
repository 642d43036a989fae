"""Everything on offer in this process, by kind and name."""

import functools
import importlib.metadata
from pathlib import Path
from typing import Any

import attrs

from pacrobust.discovery.offer import Offer, canonical, check_component
from pacrobust.discovery.plugins import check_name, collect_entries, import_file
from pacrobust.errors import InputError, suggest
from pacrobust.hookspecs import KINDS, PROJECT, Entry

BUILT_IN = "pacrobust"
REGISTERED = "local"


@attrs.define
class Index:
    """The offers of all plugins, their versions, and why any plugin failed to load."""

    offers: list[Offer] = attrs.Factory(list)
    versions: dict[str, str] = attrs.Factory(dict)
    failures: dict[str, str] = attrs.Factory(dict)
    _loaded: dict[type, Offer] = attrs.Factory(dict)

    def add_plugin(self, plugin: object, provider: str, version: str) -> None:
        """Add all of a plugin's entries, or none of them."""
        offers = [Offer(kind, entry, provider) for kind, entry in collect_entries(plugin)]
        taken = {(offer.kind, offer.qualified) for offer in self.offers}
        for offer in offers:
            if (offer.kind, offer.qualified) in taken:
                raise InputError(f"Two {offer.kind}s are named '{offer.qualified}'. Rename one.")
            taken.add((offer.kind, offer.qualified))
        self.offers += offers
        self.versions[provider] = version

    def add_file(self, path: Path) -> None:
        """Add the plugin in one Python file, in place of an earlier load of it."""
        path = path.expanduser()
        provider = canonical(path.name)
        before = list(self.offers)
        module = import_file(path)
        self.offers = [offer for offer in self.offers if offer.provider != provider]
        self.add_plugin(module, provider, "file")
        if not any(offer.provider == provider or offer not in before for offer in self.offers):
            raise InputError(
                f"{path} offers nothing. Give it a hook such as pacrobust_methods, marked with "
                "@pacrobust.hookimpl."
            )

    def register(self, kind: str, entry: Entry) -> None:
        """Add one entry from a script. Running a notebook's cell again replaces it."""
        check_name(entry.name)
        offer = Offer(check_kind(kind), entry, REGISTERED)
        if offer.kind != "suite" and not isinstance(entry.target, str):
            check_component(offer.kind, entry.target)
        for rival in self._named(offer.kind, offer.name):
            if rival.provider != REGISTERED:
                raise InputError(
                    f"{rival.provider} already has a {kind} '{offer.name}'. Choose another name."
                )
            self.offers.remove(rival)
        self.offers.append(offer)

    def of_kind(self, kind: str) -> dict[str, Offer]:
        """Return a kind's offers under the shortest names that select them, sorted."""
        kind = check_kind(kind)
        named = {self.name_of(offer): offer for offer in self.offers if offer.kind == kind}
        return dict(sorted(named.items()))

    def find(self, kind: str, name: str) -> Offer:
        """Return the one offer that a bare or qualified name selects."""
        matches = self._named(check_kind(kind), canonical(name))
        built_in = [offer for offer in matches if offer.provider == BUILT_IN]
        if built_in or len(matches) == 1:
            return (built_in or matches)[0]
        if matches:
            choices = " or ".join(sorted(f"'{offer.qualified}'" for offer in matches))
            raise InputError(f"Several plugins offer the {kind} '{name}'. Write {choices}.")
        failed = "".join(
            f"\nThe plugin {provider} may offer it, but failed to load: {reason}"
            for provider, reason in self.failures.items()
        )
        raise InputError(
            f"There is no {kind} '{name}'. {suggest(name, self.of_kind(kind))}{failed}"
        )

    def load(self, kind: str, name: str) -> type[Any]:
        """Return the class that a name selects."""
        offer = self.find(kind, name)
        cls = offer.load()
        self._loaded[cls] = offer
        return cls

    def name_of(self, offer: Offer) -> str:
        """Return the bare name if it selects this offer, else the qualified one."""
        alone = len(self._named(offer.kind, offer.name)) <= 1
        return offer.name if alone or offer.provider == BUILT_IN else offer.qualified

    def name_of_class(self, cls: type) -> str:
        """Return a class's name in the registry, or its import path if it has none."""
        offers = (offer for offer in self.offers if offer.is_for(cls))
        offer = next(offers, self._loaded.get(cls))
        return self.name_of(offer) if offer else f"{cls.__module__}.{cls.__qualname__}"

    def _named(self, kind: str, name: str) -> list[Offer]:
        return [o for o in self.offers if o.kind == kind and name in (o.name, o.qualified)]


def check_kind(kind: str) -> str:
    """Return a kind in the singular, or explain which there are."""
    singular = canonical(kind).removesuffix("s")
    if singular not in KINDS:
        raise InputError(f"'{kind}' is no kind of component. {suggest(kind, KINDS)}")
    return singular


@functools.cache
def index() -> Index:
    """Return this process's index, loading the installed plugins on the first call."""
    found = Index()
    for point in importlib.metadata.entry_points(group=PROJECT):
        provider = canonical(point.dist.name if point.dist else point.name)
        try:
            found.add_plugin(point.load(), provider, point.dist.version if point.dist else "")
        except (Exception, SystemExit) as error:
            found.failures[provider] = f"{type(error).__name__}: {error}"
    return found
