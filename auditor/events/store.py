"""Takes events in the order of their files, and gives them back as parts that hold whole runs."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from auditor.columns.arrays import NONE, Ints, Mask, changes, filled, greatest, where
from auditor.config.memory import FIXED_BYTES
from auditor.core.errors import Problem
from auditor.core.lazy import lazy
from auditor.events.census import Census
from auditor.events.spill_buffer import SpillBuffer, size_of
from auditor.events.table import SCHEMA, combine, typed, without_empty_columns

PART_EVENTS = 500_000
_MOST_SLICES = 8
_MOST_MIXED_BYTES = 100 << 20
_AUDIT_BYTES = 100
"""What the facts and the rules need for each event, beside the event itself."""
_RUN_BYTES = 20
"""What the census and the plan keep of each run."""


@dataclass(frozen=True)
class Plan:
    """Which runs are audited together."""

    part: Ints
    """By run; `NONE` for one that is left out."""
    scope: Ints | None
    """By run; `NONE` for one that is alone."""
    finished_by: dict[int, list[int]]
    """The parts whose last events are in each table."""
    problems: list[Problem]
    large: set[int]
    """The parts that need more than their share of memory."""
    oversized: list[Ints]
    """The runs of each scope, or lone run, that would fill over two parts or is too large for memory.

    The `part` of those that are too large is `NONE`.
    """

    @property
    def part_count(self) -> int:
        return sum(map(len, self.finished_by.values()))


class Store:
    """All the events are added before any is asked for."""

    def __init__(self, memory_limit: int = 1 << 62) -> None:
        self._limit = memory_limit
        self._usable = max(memory_limit - FIXED_BYTES, memory_limit // 2)
        # A share each for the tables as read, the pieces that wait for the rest of their part, and a part.
        self._share = self._usable // 6
        self._buffer = SpillBuffer(self._share)
        self._event_bytes: list[int] = []
        self._left_out: set[str] = set()
        self._height = 0
        self.columns: set[str] = set()
        """Those that some event has."""

    def add(self, events: pl.DataFrame) -> None:
        if events.is_empty():
            return
        events = without_empty_columns(events)
        # Names become codes only if they stay in memory: see `to_parquet`.
        self._buffer.put(len(self._event_bytes), events if self.spilled else typed(events))
        self._event_bytes.append(size_of(events) // events.height + _AUDIT_BYTES)
        self._height += events.height
        self.columns.update(events.columns)

    def leave_out(self, runs: Collection[str]) -> None:
        self._left_out.update(runs)

    @property
    def spilled(self) -> bool:
        return self._buffer.spilled

    @lazy
    def height(self) -> int:
        return int(self.census.events.sum()) if self._left_out else self._height

    def refuse_large_runs(self) -> list[Problem]:
        """Those that `parts` leaves out, as they can't be audited within the limit."""
        return self.plan().problems if self._height * max(self._event_bytes, default=0) > self._usable else []

    def tables(self, columns: Collection[str] | None = None) -> Iterator[pl.DataFrame]:
        """In the order in which they were read. Each has only those of the columns that it needs."""
        return (self._table(table, columns) for table in range(len(self._event_bytes)))

    @lazy
    def census(self) -> Census:
        names = (events["run"] for events in self.tables(()))
        return Census(names, self._event_bytes, self.spilled, self._share if self.spilled else self._limit)

    def plan(self, scope: Ints | None = None) -> Plan:
        """`scope` gives runs that must stay together the number of the first of them, and the others `NONE`.

        Neighbouring runs share a part, so a log that is written run by run passes through unshuffled.
        """
        census = self.census
        events, size = census.events, census.bytes
        if scope is not None:
            followers = where((scope != NONE) & (scope != np.arange(len(scope), dtype=np.int32))).astype(
                np.int32
            )
            events, size = events.copy(), size.copy()
            for column in (events, size):
                np.add.at(column, scope.take(followers), column.take(followers))
                column[followers] = 0
        too_large = where(size > max(self._usable - _RUN_BYTES * len(size), self._share))
        fraction = np.maximum(
            events / np.float32(PART_EVENTS), size / np.float32(max(self._share, 1)), dtype=np.float32
        )
        fraction[too_large] = 0
        part = fraction.cumsum(dtype=np.float64)
        part -= fraction / 2
        part = part.astype(np.int32)
        part[too_large] = NONE
        if scope is not None:
            part[followers] = part.take(scope.take(followers))
        finished_by: dict[int, list[int]] = {}
        for number, table in enumerate(
            greatest(part.max(initial=0) + 2, part, census.last_table)[:-1].tolist()
        ):
            if table != NONE:
                finished_by.setdefault(table, []).append(number)
        oversized = [
            filled(1, first) if scope is None or scope[first] == NONE else where(scope == first)
            for first in np.union1d(too_large, where(events > 2 * PART_EVENTS))
        ]
        problems = [self.refusal(runs) for runs in oversized if part[runs[0]] == NONE]
        return Plan(part, scope, finished_by, problems, set(part[size > self._share].tolist()), oversized)

    def parts(
        self, plan: Plan, wanted: Ints | None = None, without: Iterable[Ints] = ()
    ) -> Iterator[pl.DataFrame]:
        """Of all runs, or only of those with the numbers `wanted`, less those in `without`."""
        part_of = plan.part.copy()
        if wanted is not None:
            part_of[~self._mask(wanted)] = NONE
        for runs in without:
            part_of[runs] = NONE
        waiting = _Waiting(self._share if self.spilled else self._limit)
        for table, events in enumerate(self.tables()):
            runs, lengths = self.census.stretches(table)
            waiting.deal(_with_scope(events, plan.scope, runs, lengths), part_of.take(runs), lengths)
            for part in plan.finished_by.get(table, ()):
                if part in plan.large and self.spilled:
                    self._buffer.spill()
                    waiting.spill()
                if pieces := list(map(typed, waiting.take(part))):
                    yield combine(pieces.pop(0) for _ in range(len(pieces)))

    def stream(
        self, runs: Ints, scope: Ints | None, columns: Collection[str] | None = None
    ) -> Iterator[pl.DataFrame]:
        """The events of these runs, as `tables` gives them, and with their `scope`."""
        wanted = self._mask(runs)
        for table in range(self.census.last_table[runs].max(initial=NONE) + 1):
            stretches, lengths = self.census.stretches(table)
            if (taken := wanted.take(stretches)).any():
                events = _with_scope(self._table(table, columns), scope, stretches, lengths)
                yield events if taken.all() else events.filter(taken.repeat(lengths))

    def numbers_of(self, runs: Collection[str]) -> Ints:
        found = [
            self.census.runs_in(table)[events["run"].is_in(list(runs)).to_numpy()]
            for table, events in enumerate(self.tables(()))
        ]
        return np.unique(np.concatenate([filled(0, 0), *found]))

    def select(self, runs: Collection[str] | None) -> pl.DataFrame:
        """The events of these runs, or of all."""
        wanted = pl.lit(True) if runs is None else pl.col("run").is_in(list(runs))
        tables = [events.filter(wanted) for events in self.tables()]
        return combine(tables) if tables else SCHEMA.to_frame()

    def refusal(self, runs: Ints) -> Problem:
        """Says that the scope of these runs is too large for the memory limit."""
        table = int(self.census.last_table[runs[0]])
        row = int((self.census.runs_in(table) == runs[0]).argmax())
        run, file = self._table(table, ["file"]).select("run", "file").row(row)
        others = f" and {len(runs) - 1:,} that share keys with it were" if len(runs) > 1 else " was"
        whose = "their" if len(runs) > 1 else "its"
        events = self.census.events[runs].sum()
        size = float(self.census.bytes[runs].sum()) + _RUN_BYTES * len(self.census.events)
        megabytes = int(1.1 * min(size + FIXED_BYTES, 2 * size)) // 10**6 + 1
        return Problem(
            file,
            None,
            f"run {run!r}{others} not audited: {whose} {int(events):,} events need more than "
            f"the memory limit of {self._limit / 1e6:,.4g} MB",
            f"Raise --memory-limit to {megabytes}MB or more",
        )

    def _table(self, table: int, columns: Collection[str] | None) -> pl.DataFrame:
        (events,) = self._buffer.get(table, None if columns is None else {"run", *columns})
        return events.filter(~pl.col("run").is_in(list(self._left_out))) if self._left_out else events

    def _mask(self, runs: Ints) -> Mask:
        mask = np.zeros(len(self.census.events), np.bool_)
        mask[runs] = True
        return mask


def _with_scope(events: pl.DataFrame, scope: Ints | None, runs: Ints, lengths: Ints) -> pl.DataFrame:
    if scope is None:
        return events
    return events.with_columns(
        scope=pl.Series(scope.take(runs).repeat(lengths)).cast(pl.UInt32, strict=False)
    )


class _Waiting:
    """The pieces of the parts that aren't whole yet."""

    def __init__(self, budget: int) -> None:
        self._piles, self._budget = SpillBuffer(budget), budget
        self._mixed: list[pl.DataFrame] = []
        self._mixed_bytes = 0

    def deal(self, events: pl.DataFrame, parts: Ints, lengths: Ints) -> None:
        """`parts` and `lengths` are by stretch of the events."""
        starts = where(changes(parts))
        if len(starts) > _MOST_SLICES or self._mixed:
            # Tables in which many parts take turns are cut up several at a time, or the pieces would be tiny.
            self._mixed.append(events.with_columns(part=pl.Series(parts.repeat(lengths))))
            self._mixed_bytes += size_of(events)
            if self._mixed_bytes > min(self._budget // 2, _MOST_MIXED_BYTES):
                self._cut_up()
            return
        bounds = np.append(0, lengths.cumsum())[np.append(starts, len(parts))].tolist()
        for at, part in enumerate(parts[starts].tolist()):
            if part != NONE:
                self._piles.put(part, events[bounds[at] : bounds[at + 1]])

    def take(self, part: int) -> Iterator[pl.DataFrame]:
        self._cut_up()
        return self._piles.take(part)

    def spill(self) -> None:
        self._cut_up()
        self._piles.spill()

    def _cut_up(self) -> None:
        if not self._mixed:
            return
        events = pl.concat(self._mixed, how="diagonal_relaxed").filter(pl.col("part") != NONE)
        self._mixed, self._mixed_bytes = [], 0
        for (part,), piece in events.partition_by("part", as_dict=True, include_key=False).items():
            self._piles.put(part, piece)
