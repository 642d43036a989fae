"""What the corruptions with five severities share."""

from collections.abc import Collection

import attrs

import pacrobust as pr

SEVERITIES = (1, 2, 3, 4, 5)


@attrs.frozen(kw_only=True)
class Graded(pr.Corruption):
    """Several types of corruption, each at five severities."""

    types: tuple[str, ...] | None = pr.option(None, "The types to score. Unset: all in the mean.")
    severities: tuple[int, ...] = pr.option(
        SEVERITIES, "The severities to score.", at_least=1, at_most=5
    )

    def check_choice(self, known: Collection[str]) -> None:
        """Refuse types that do not exist, and a choice of nothing."""
        for name in self.types or ():
            if name not in known:
                raise pr.InputError(f"There is no type '{name}'. Choose from {', '.join(known)}.")
        for key, chosen in (("types", self.types), ("severities", self.severities)):
            if chosen is not None and (not chosen or len(set(chosen)) < len(chosen)):
                raise pr.InputError(f"{key} must list at least one, and none twice.")
