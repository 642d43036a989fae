"""Parquet copies. Their file names say only the split, so their content must say the dataset."""

from collections.abc import Callable, Iterator, Mapping

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.files.cache import cached
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.formats.parquet import Table, tables_in
from pacrobust_builtin.datasets.formats.pictures import Decoder
from pacrobust_builtin.datasets.standard.names import LOOKALIKE, named_for
from pacrobust_builtin.datasets.standard.original import Copy, Original
from pacrobust_builtin.datasets.standard.search import Place

_IMAGES = ("img", "image")
_LABELS = ("fine_label", "label")


@attrs.frozen
class ParquetCopies:
    """Finds a dataset's tables.

    Attributes:
        original: The dataset.
        accepts: Says whether class names are the dataset's, in its order. Unset: by equality.
        splits: Which tables must be there, by the splits that they give.
    """

    original: Original
    accepts: Callable[[tuple[str, ...]], bool] | None = None
    splits: Mapping[str, str] = {"train": "train", "test": "test"}

    def __call__(self, place: Place) -> Iterator[Copy]:
        for prefix, found in tables_in(place.folder).items():
            named = named_for(prefix) or place.named
            if all(name in found for name in self.splits.values()) and named != LOOKALIKE:
                yield from self._copy({a: found[b] for a, b in self.splits.items()}, named)

    def _copy(self, tables: dict[str, Table], named: str | None) -> Iterator[Copy]:
        first = next(iter(tables.values()))
        images, labels = first.find(*_IMAGES), first.find(*_LABELS)
        if images is None or labels is None or not first.is_encoded(images):
            return
        names = first.class_names(labels)
        if not self._is_ours(first, images, names, named):
            return
        for table in tables.values():
            table.check_whole()
            if table.class_names(labels) != names:
                raise pr.InputError(
                    f"{first.files[0]} and {table.files[0]} name their classes differently. "
                    "Keep each dataset in a folder of its own."
                )
        # Where the original has no fixed list of names, the copy's are the best there is.
        numbered = self.original.classes[0] == "0"
        yield Copy(
            first.files[0],
            lambda split: self._read(tables[split], images, labels),
            names if numbered else None,
        )

    def _is_ours(
        self, table: Table, images: str, names: tuple[str, ...] | None, named: str | None
    ) -> bool:
        said = named == self.original.name
        if names is None:
            return said
        names = tuple(name.lower().replace(" ", "_") for name in names)
        if self.accepts(names) if self.accepts else names == self.original.classes:
            return said or self._has_our_size(table, images)
        if said:
            log.warning(
                "Ignored %s: its classes (%s) are not those of %s in their order.",
                *(table.files[0], some(names), self.original.name),
            )
        return False

    def _has_our_size(self, table: Table, images: str) -> bool:
        """MNIST's tables and SVHN's differ in nothing else."""
        for picture in table.pictures(images):
            with picture.open() as image:
                return (image.height, image.width) == self.original.shape[1:]
        return False

    def _read(self, table: Table, images: str, labels: str) -> pr.Split:
        def decode() -> Iterator[pr.Split]:
            decoder = Decoder(channels=self.original.shape[0])
            return decoder.labelled(table.pictures(images), table.read(labels))

        return cached(table.files[0], [self.original.name], table.files, decode)
