"""A board's runs under each threat that they have met, and under the union of those they share."""

import functools

import attrs

from pacrobust.report import reading
from pacrobust.report.boards import WEIGHTS, Board, Standing
from pacrobust.report.conditions import Caption
from pacrobust.report.entrants import field_under
from pacrobust.report.table import SEEDS, Cell, Row, Table, headed, pooled, whole, words
from pacrobust.results.score import Score

TRAINED_AT = (
    " trained at: the run's own threat, under which validation chose its best epoch; a method "
    "without an attack ignores it in training."
)


@attrs.frozen(eq=False, slots=False)
class Comparison:
    """A board, and for each threat the board of those entries whose seeds have all met it."""

    main: Board
    columns: dict[str, Board]

    @classmethod
    def of(cls, board: Board) -> "Comparison | None":
        """Return `None` if the board's runs have met no other threat."""
        entrants, columns = board.field.entrants, {}
        balls = {
            name: (each.norm != "linf", each.norm != "l2", each.radius)
            for entrant in entrants
            for score in entrant.scores.values()
            for name, each in score.by_threat.items()
            if each.attacks
        }
        for threat in sorted(balls, key=balls.__getitem__):
            short = {each.series for each in entrants if threat not in each.met}
            if able := [each for each in entrants if each.series not in short]:
                own = threat == board.field.threat
                columns[threat] = board if own else Board.of(field_under(threat, able))
        return cls(board, columns) if len(columns) > 1 else None

    @functools.cached_property
    def shared(self) -> list[str]:
        """The threats under which every entry has a figure."""
        return [t for t in self.columns if all(self._under(t, e) for e in self.main.entries)]

    @functools.cached_property
    def union(self) -> Board | None:
        """The board on which an image must withstand all the shared threats."""
        if len(self.shared) < 2:
            return None
        own = self.main.caption.conditions
        measures = {self.columns[threat].caption.conditions.measure for threat in self.shared}
        conditions = attrs.evolve(
            own,
            threat=f"union of {reading.listed(self.shared)}",
            measure=own.measure
            if len(measures) == 1
            else f"each threat's attacks, {own.sample[0]} test images",
        )
        entries = [self._united(entry) for entry in self.main.entries]
        return Board(Caption(conditions, str(conditions)), entries, self.main.field)

    @property
    def others(self) -> list[Board]:
        """The boards besides the main one."""
        return [b for b in (*self.columns.values(), self.union) if b and b is not self.main]

    def table(self, *, by_seed: bool = False) -> Table:
        """Return the runs against the threats; `by_seed` if each entry is a single seed."""
        main, own = self.main, self.main.caption.conditions
        unlike = [
            f"; {threat}: {board.caption.conditions.measure}"
            for threat, board in self.columns.items()
            if board.caption.conditions.attacks != own.attacks
        ]
        union = f" union: robust under all of {reading.listed(self.shared)}, image by image."
        headings = headed("run", *["seed"] * by_seed) | {"trained_at": "trained at"}
        return Table(
            title="Robust accuracy under each threat",
            conditions=f"{own.dataset}, {own.measure}{''.join(unlike)}",
            legend=f"In percent.{union if self.union else ''}{TRAINED_AT} {SEEDS}",
            headings=headings
            | headed("weights", "clean", *self.columns)
            | ({"union": self._union_heading} if self.union else {}),
            rows=[
                self._row(entry, weights)
                for entry in (main.entries if by_seed else main.ranked(main.weights))
                for weights in (["last"] if entry.is_imported else WEIGHTS)
                if weights in entry.scores
            ],
        )

    @property
    def _union_heading(self) -> str:
        whole_row = len(self.shared) == len(self.columns)
        return "union" if whole_row else f"union of {reading.listed(self.shared)}"

    def _row(self, entry: Standing, weights: str) -> Row:
        row = {
            "run": words(entry.name),
            "seed": whole(entry.runs[0].seed),
            "trained_at": words(reading.trained_at(entry.runs[0])),
            "weights": words("given" if entry.is_imported else weights),
            "clean": pooled((score.clean_accuracy for score in entry.scores[weights]), ".1%"),
        }
        row |= {threat: _cell(self._under(threat, entry), weights) for threat in self.columns}
        if self.union:
            row["union"] = _cell(self.union.entries[self.main.entries.index(entry)], weights)
        return row

    def _under(self, threat: str, entry: Standing) -> Standing | None:
        alike = (e for e in self.columns[threat].entries if e.series is entry.series)
        return next((each for each in alike if each.runs == entry.runs), None)

    def _united(self, entry: Standing) -> Standing:
        parts = [each for threat in self.shared if (each := self._under(threat, entry))]
        held = [w for w in WEIGHTS if all(w in part.scores for part in parts)]
        return attrs.evolve(
            entry,
            scores={w: _joined([part.scores[w] for part in parts]) for w in held},
            full={w: _joined([part.full[w] for part in parts]) for w in held},
        )


def _joined(threats: list[list[Score]]) -> list[Score]:
    """Return for each seed a score whose attacks are those of all these threats."""
    return [
        attrs.evolve(
            seed[0],
            attacks={
                f"{k} under {each.threat}": v for each in seed for k, v in each.attacks.items()
            },
        )
        for seed in zip(*threats, strict=True)
    ]


def _cell(entry: Standing | None, weights: str) -> Cell:
    if entry is None or weights not in entry.robust:
        return Cell()
    cell = pooled(entry.robust[weights].mean(axis=1), ".1%")
    return attrs.evolve(cell, note=f"only {lower}" if (lower := entry.lower(weights)) else "")
