"""The option `classes`: which of a model's outputs each class is."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import reading, some
from pacrobust_builtin.datasets.own.spellings import cleaned, is_number, loosely

Stated: TypeAlias = int | Literal["imagenet"] | Path | tuple[str | int, ...]


@attrs.frozen
class ClassOrder:
    """A model's classes, in the order of its outputs.

    Attributes:
        names: The name of each.
        synonyms: Other names of each.
    """

    names: tuple[str, ...]
    synonyms: Sequence[Sequence[str]] = ()

    @classmethod
    def of(cls, stated: Stated) -> "ClassOrder":
        """Read the option."""
        if stated == "imagenet":
            return _imagenet()
        if isinstance(stated, int):
            return cls(tuple(map(str, range(stated))))
        if isinstance(stated, Path):
            with reading(stated):
                stated = tuple(stated.read_text("utf-8-sig").strip().splitlines())
        return cls(tuple(cleaned(str(name)) for name in stated))

    def outputs_of(self, classes: Sequence[str], source: object) -> list[int]:
        """Return the output of each class. An exact name comes before a loosely equal one."""
        exact, loose = defaultdict(set), defaultdict(set)
        for output, name in enumerate(self.names):
            exact[name].add(output)
            for each in (name, *(self.synonyms[output] if self.synonyms else ())):
                loose[loosely(each)].add(output)
        found = {name: exact[cleaned(name)] or loose[loosely(name)] for name in classes}
        if unknown := [repr(name) for name, outputs in found.items() if not outputs]:
            numbered = " Numbers count from 0." if all(map(is_number, self.names)) else ""
            raise pr.InputError(
                f"{source} has the classes {some(unknown)}, and `classes` names "
                f"{some(self.names)}. Give them the same names.{numbered}"
            )
        for name, outputs in found.items():
            if len(outputs) > 1:
                meant = some(f"{self.names[each]} (output {each})" for each in sorted(outputs))
                raise pr.InputError(f"The class {name!r} of {source} may be {meant}. Rename it.")
        return [outputs.pop() for outputs in map(set, found.values())]


def _imagenet() -> ClassOrder:
    """An ImageNet-1k class goes by WordNet ID, by number, by a word, or by ID and word."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo("imagenet-1k")
    names, synonyms = tuple(info.label_names()), []
    for output, name in enumerate(names):
        whole = info.label_name_to_description(name)
        words = [whole, *whole.split(", ")]
        synonyms.append([str(output), *words, *(f"{name} {word}" for word in words)])
    return ClassOrder(names, synonyms)
