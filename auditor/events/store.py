"""Takes events in the order of their files, and gives them back as parts that hold whole runs."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from auditor.columns.arrays import NONE, Ints, filled, greatest, where
from auditor.config.memory import FIXED_BYTES
from auditor.core.errors import Problem
from auditor.core.lazy import lazy
from auditor.events.census import Census
from auditor.events.dealing import Route, Waiting
from auditor.events.spill_buffer import SpillBuffer, size_of
from auditor.events.table import SCHEMA, combine, typed, without_empty_columns

Result = TypeVar("Result")

PART_EVENTS = 500_000
_AUDIT_BYTES = 100
"""What the facts and the rules need for each event, beside the event itself."""
_FAULTY_BYTES, _FEWEST_EVENTS = 3000, 10_000
"""What findings need for each event if nearly every branch has some. So few always have room."""
RUN_BYTES = 20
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


class Table(NamedTuple):
    """Events that are ready to be put in a store."""

    events: Any
    """In the form in which that store holds them."""
    height: int
    size: int
    columns: list[str]

    @classmethod
    def of(cls, events: pl.DataFrame, coded: bool) -> "Table":
        events = typed(without_empty_columns(events), coded)
        return cls(events, events.height, size_of(events), events.columns)


class Store:
    """All the events are added before any is asked for."""

    def __init__(self, memory_limit: int = 1 << 62) -> None:
        self._limit = memory_limit
        self._usable = max(memory_limit - FIXED_BYTES, memory_limit // 2)
        # A share each for the tables as read, the pieces that wait for the rest of their part, and a part.
        self._share = self._usable // 6
        self.part_events = min(
            PART_EVENTS, max((memory_limit - FIXED_BYTES) // _FAULTY_BYTES, _FEWEST_EVENTS)
        )
        self._buffer = SpillBuffer(self._share)
        self._event_bytes: list[int] = []
        self._left_out: set[str] = set()
        self._height = 0
        self.columns: set[str] = set()
        """Those that some event has."""

    def add(self, events: pl.DataFrame) -> None:
        self.put(self.prepare(events))

    def prepare(self, events: pl.DataFrame) -> Table:
        """The costly half of `add`, which any thread may do."""
        return Table.of(events, coded=not self.spilled)

    def put(self, table: Table) -> None:
        if table.height:
            self._hold(table.events)
            self._event_bytes.append(table.size // table.height + _AUDIT_BYTES)
            self._height += table.height
            self.columns.update(table.columns)

    def leave_out(self, runs: Collection[str]) -> None:
        self._left_out.update(runs)

    @property
    def spilled(self) -> bool:
        return self._buffer.spilled

    def near(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls `function(store, *arguments)` where the events are, which may be on a cluster."""
        return function(self, *arguments)

    def kept(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """As `near`, but the result stays there: only the attributes that are asked for come here."""
        return function(self, *arguments)

    @lazy
    def height(self) -> int:
        return self.near(lambda store: int(store.census.events.sum())) if self._left_out else self._height

    def spill(self) -> None:
        """Makes room."""
        self._buffer.spill()

    def tables(
        self, columns: Collection[str] | None = None, among: Iterable[int] | None = None
    ) -> Iterator[pl.DataFrame]:
        """In the order in which they were read, or those with the numbers `among`.

        Each has only those of the columns that it needs.
        """
        numbers = range(len(self._event_bytes)) if among is None else among
        fetched = self._fetch(numbers, None if columns is None else {"run", *columns})
        return (without_runs(events, self._left_out) for events in fetched)

    @lazy
    def census(self) -> Census:
        return self.take_census(self._share if self.spilled else self._limit)

    def take_census(self, budget: int) -> Census:
        return Census((events["run"] for events in self.tables(())), self._event_bytes, self.spilled, budget)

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
        too_large = where(size > max(self._usable - RUN_BYTES * len(size), self._share))
        fraction = np.maximum(
            events / np.float32(self.part_events), size / np.float32(max(self._share, 1)), dtype=np.float32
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

    def routes(self, plan: Plan, wanted: Ints | None, without: Iterable[Ints]) -> Iterator[Route]:
        """By table: where `parts` sends its events."""
        part_of = plan.part.copy()
        if wanted is not None:
            part_of[:] = NONE
            part_of[wanted] = plan.part[wanted]
        for runs in without:
            part_of[runs] = NONE
        return (self._route(table, part_of, plan.scope) for table in range(len(self._event_bytes)))

    def parts(
        self, plan: Plan, wanted: Ints | None = None, without: Iterable[Ints] = ()
    ) -> Iterator[pl.DataFrame]:
        """Of all runs, or only of those with the numbers `wanted`, less those in `without`."""
        waiting = Waiting(self._share if self.spilled else self._limit)
        for table, route in enumerate(self.routes(plan, wanted, without)):
            if (route.parts != NONE).any():
                waiting.deal(next(self.tables(among=[table])), route)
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
        part_of = filled(len(self.census.events), NONE)
        part_of[runs] = 0
        tables = range(self.census.last_table[runs].max(initial=NONE) + 1)
        needed = [table for table in tables if (self._route(table, part_of, None).parts != NONE).any()]
        for table, events in zip(needed, self.tables(columns, needed), strict=True):
            route = self._route(table, part_of, scope)
            events, taken = route.scoped(events), route.parts != NONE
            yield events if taken.all() else events.filter(taken.repeat(route.lengths))

    def numbers_of(self, runs: Collection[str]) -> Ints:
        return self.near(partial(_numbers_of, list(runs)))

    def select(self, runs: Collection[str] | None) -> pl.DataFrame:
        """The events of these runs, or of all."""
        wanted = pl.lit(True) if runs is None else pl.col("run").is_in(list(runs))
        tables = [events.filter(wanted) for events in self.tables()]
        return combine(tables) if tables else SCHEMA.to_frame()

    def refusal(self, runs: Ints) -> Problem:
        """Says that the scope of these runs is too large for the memory limit."""
        table = int(self.census.last_table[runs[0]])
        row = int((self.census.runs_in(table) == runs[0]).argmax())
        run, file = next(self.tables(["file"], [table])).select("run", "file").row(row)
        others = f" and {len(runs) - 1:,} that share keys with it were" if len(runs) > 1 else " was"
        whose = "their" if len(runs) > 1 else "its"
        events = self.census.events[runs].sum()
        size = float(self.census.bytes[runs].sum()) + RUN_BYTES * len(self.census.events)
        megabytes = int(1.1 * min(size + FIXED_BYTES, 2 * size)) // 10**6 + 1
        return Problem(
            file,
            None,
            f"run {run!r}{others} not audited: {whose} {int(events):,} events need more than "
            f"the memory limit of {self._limit / 1e6:,.6g} MB",
            f"Raise --memory-limit to {megabytes}MB or more",
        )

    def _hold(self, events: Any) -> None:
        self._buffer.put(len(self._event_bytes), events)

    def _fetch(self, tables: Iterable[int], columns: Collection[str] | None) -> Iterator[pl.DataFrame]:
        return (events for table in tables for events in self._buffer.get(table, columns))

    def _route(self, table: int, part_of: Ints, scope: Ints | None) -> Route:
        runs, lengths = self.census.stretches(table)
        return Route(lengths, part_of.take(runs), None if scope is None else scope.take(runs))


def _numbers_of(runs: list[str], store: Store) -> Ints:
    found = [
        store.census.runs_in(table)[events["run"].is_in(runs).to_numpy()]
        for table, events in enumerate(store.tables(()))
    ]
    return np.unique(np.concatenate([filled(0, 0), *found]))


def without_runs(events: pl.DataFrame, runs: Collection[str]) -> pl.DataFrame:
    return events.filter(~pl.col("run").is_in(list(runs))) if runs else events
