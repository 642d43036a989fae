"""Everything on offer in this process, by kind and name."""

import contextlib
import functools
import importlib.metadata
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from pacrobust.discovery.offer import Offer, canonical, check_component, reason
from pacrobust.discovery.plugins import check_entry, collect_entries, import_file
from pacrobust.errors import InputError, suggest
from pacrobust.hookspecs import KINDS, PROJECT, Entry

BUILT_IN = "pacrobust"
REGISTERED = "local"

log = logging.getLogger("pacrobust")


@attrs.define
class Index:
    """The offers of all plugins, their versions, and why any plugin failed to load."""

    offers: list[Offer] = attrs.Factory(list)
    versions: dict[str, str] = attrs.Factory(dict)
    failures: dict[str, str] = attrs.Factory(dict)
    _loaded: dict[type, Offer] = attrs.Factory(dict)
    _files: dict[Path, list[Offer]] = attrs.Factory(dict)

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

    def add_installed(self, point: importlib.metadata.EntryPoint) -> None:
        """Add the plugin behind an entry point, or record why it cannot be added."""
        provider = _provider(point)
        try:
            with self._loading(point.value):
                self.add_plugin(point.load(), provider, point.dist.version if point.dist else "")
        except (Exception, SystemExit) as error:
            earlier = self.failures.get(provider, "")
            self.failures[provider] = f"{earlier} {reason(error)}".lstrip()

    def add_file(self, path: Path) -> list[Offer]:
        """Add the plugin in one Python file, in place of an earlier load, and return its offers."""
        file = path.expanduser().resolve()
        if file.suffix != ".py" or not file.is_file():
            raise InputError(
                f"{path} is not a Python file. Give the path of the plugin's .py file."
            )
        try:
            with self._loading(file.name, replacing=self._files.get(file, [])) as added:
                self.add_plugin(import_file(file), self._provider_of(file), "file")
        except (Exception, SystemExit) as error:
            advice = "" if isinstance(error, InputError) else "\n--debug shows the traceback."
            message = f"The plugin {path} failed to load: {reason(error)}{advice}"
            raise InputError(message) from error
        self._files[file] = added
        for offer in added:
            if any(rival.provider == BUILT_IN for rival in self._named(offer.kind, offer.name)):
                message = "The name '%s' means the built-in %s. For the one in %s, write '%s'."
                log.warning(message, offer.name, offer.kind, path, offer.qualified)
        return added

    def register(self, kind: str, entry: Entry) -> None:
        """Add one entry from a script. Running a notebook's cell again replaces it."""
        check_entry(entry)
        kind = check_kind(kind)
        if kind == "suite":
            entry = attrs.evolve(entry, target=_suite_file(entry.target))
        elif not isinstance(entry.target, str):
            check_component(kind, entry.target)
        offer = Offer(kind, entry, REGISTERED)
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
            f"\nThe plugin {provider} may offer it, but failed to load: {why}"
            for provider, why in self.failures.items()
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

    @contextlib.contextmanager
    def _loading(self, source: str, replacing: Sequence[Offer] = ()) -> Iterator[list[Offer]]:
        """Run a plugin's code, and fill the yielded list with its offers. A failure leaves none."""
        before = self.offers
        kept = [offer for offer in before if offer not in replacing]
        self.offers, added = list(kept), list[Offer]()
        try:
            # What a plugin prints must not end up in `list --json`.
            with contextlib.redirect_stdout(sys.stderr):
                yield added
            added += [offer for offer in self.offers if not any(offer is old for old in kept)]
            if not added:
                raise InputError(
                    f"{source} offers nothing. Give it a hook such as pacrobust_methods, marked "
                    "with @pacrobust.hookimpl."
                )
        except BaseException:
            self.offers = before
            raise

    def _provider_of(self, file: Path) -> str:
        """Return a file's name, after its folder's if another loaded file has that name too."""
        namesakes = [
            other for other in self._files if canonical(other.name) == canonical(file.name)
        ]
        first = not namesakes or namesakes[0] == file
        return canonical(file.name if first else f"{file.parent.name}/{file.name}")

    def _named(self, kind: str, name: str) -> list[Offer]:
        return [o for o in self.offers if o.kind == kind and name in (o.name, o.qualified)]


def check_kind(kind: str) -> str:
    """Return a kind in the singular, or explain which there are."""
    singular = canonical(kind).removesuffix("s")
    if singular not in KINDS:
        raise InputError(f"'{kind}' is no kind of component. {suggest(kind, KINDS)}")
    return singular


_unfinished: list[Index] = []


@functools.cache
def index() -> Index:
    """Return this process's index, loading the installed plugins on the first call."""
    if _unfinished:  # a plugin uses the registry while it is being imported
        return _unfinished[0]
    _unfinished.append(found := Index())
    try:
        points = sorted(_entry_points(), key=lambda p: (_provider(p) != BUILT_IN, _provider(p)))
        for point in points:
            found.add_installed(point)
    finally:
        _unfinished.clear()
    return found


def _entry_points() -> Iterator[importlib.metadata.EntryPoint]:
    """Yield those of each distribution's first copy. The stock search stops at a damaged one."""
    seen = set()
    for distribution in importlib.metadata.distributions():
        try:
            points = list(distribution.entry_points.select(group=PROJECT))
        except (TypeError, ValueError) as error:
            log.warning("Cannot read the entry points of %s: %s", distribution.name, error)
            continue
        if points and _provider(points[0]) not in seen:
            seen.add(_provider(points[0]))
            yield from points


def _provider(point: importlib.metadata.EntryPoint) -> str:
    return canonical((point.dist and point.dist.name) or point.name)


def _suite_file(target: object) -> Path:
    path = Path(str(target)).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"{target} is not a file. Register a suite by the path of its .toml file.")
    return path
