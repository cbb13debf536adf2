"""A scope on disk, in its order, with its index."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np
import polars as pl

from auditor.columns.arrays import Ints, Mask, Rows, filled, where
from auditor.columns.frames import present
from auditor.config import Config
from auditor.core.allocator import release_memory
from auditor.core.isolation import LEVELS
from auditor.core.vocabulary import Op
from auditor.engine.excerpts import UncuttableError
from auditor.engine.excerpts.index import Index, Selection
from auditor.engine.excerpts.keys import chain_columns, chains_of
from auditor.engine.excerpts.ordering import Stream, UnorderedError, in_order
from auditor.engine.excerpts.runs import LineageError, Outliner, outline_of
from auditor.events.spill_buffer import SpillBuffer, uncoded
from auditor.events.table import combine, without_empty_columns
from auditor.facts.attempts import attempt_names
from auditor.facts.log import Log
from auditor.facts.ordering import Ordered


class Scope:
    def __init__(
        self,
        stream: Stream,
        mark: Callable[[pl.DataFrame], pl.DataFrame],
        size: int,
        room: int,
        config: Config,
    ) -> None:
        """Chunks have about `size` events, and each kind of table that waits gets `room` bytes."""
        self._room, self._config = room, config
        ways, self._prefixes, self._records, events = _first_look(stream)
        self._piles = -(-events // size)
        for by in ways:
            with suppress(*[UnorderedError] * (by != ways[-1])):
                self._read(in_order(stream, mark, by, size, room, config))
                break

    def _read(self, chunks: Iterator[Ordered]) -> None:
        self._chunks, by_run, by_chain = (SpillBuffer(self._room) for _ in range(3))
        self.bounds, self.duplicates = [0], 0
        """Where each chunk begins, and the last ends."""
        outliner, first_runs, ops, based, declared, chained = Outliner(), [0], list[Ints](), [], [], 0
        for chunk in chunks:
            self.duplicates += chunk.duplicates
            if not chunk.events.height:
                continue
            log, start = Log(chunk.events, chunk.by_clock, self._config, sharing=True), self.bounds[-1]
            self._chunks.put(len(ops), uncoded(without_empty_columns(log.events)))
            self.bounds.append(start + log.size)
            is_based = present(log.events["based_on"])
            ops.append(log.op)
            based.append(start + where(is_based))

            columns = outliner.columns(log, self._reads_records(log))
            first_runs.append(outliner.runs.count)
            pile = np.searchsorted(first_runs, columns["run"].to_numpy(), "right") - 1
            by_run.deal(columns.with_columns(row=pl.int_range(start, start + log.size, dtype=pl.Int32)), pile)
            columns, declaring = (
                each.with_columns(pl.col("row") + start) for each in chain_columns(log, self._prefixes)
            )
            by_chain.deal(columns, (columns["chain"].to_numpy() >> 8) % self._piles)
            declared.append(declaring)
            chained += columns.height
            del chunk, log, columns  # And with them the chunk's names.
            release_memory()
        self.runs = outliner.runs.count
        del outliner
        outlines = (
            (columns["row"].to_numpy(), outline_of(columns, LEVELS[self._config.isolation].realtime))
            for columns in _whole_piles(by_run, len(first_runs))
        )
        try:
            self.index = Index(np.concatenate(ops), np.concatenate(based), outlines, self.runs > 1)
        except LineageError as error:
            row, cause, fix = error.args
            file, line = self._taken(bisect(self.bounds, row) - 1, filled(1, row))["file", "line"].row(0)
            raise UncuttableError(f"at {file}:{line} a branch {cause}. {fix}") from None
        release_memory()
        last = pl.concat(declared).unique(["key", "trait"], keep="last").select("chain", "row")
        piles = _whole_piles(by_chain, self._piles)
        self.index.add_chains((chains_of(columns, last, self.index.actors) for columns in piles), chained)

    def _reads_records(self, log: Log) -> Mask:
        if not len(self._records):
            return np.zeros(log.size, np.bool_)
        found: Mask = (
            log.events["key"]
            .cast(pl.String)
            .is_in(self._records.implode())
            .fill_null(False)
            .to_numpy(writable=True)
        )
        found &= log.op == Op.READ
        return found

    def events(self, wanted: Iterable[Selection]) -> Iterator[tuple[Selection, list[pl.DataFrame]]]:
        """Each with its pieces for `as_one`. A chunk that gives it only a few is read once for all."""
        selections, asked, few = (SpillBuffer(self._room // 2) for _ in range(3))
        bulk: list[Ints] = []
        for table, selection in enumerate(wanted):
            selections.put(table, pl.DataFrame(selection._asdict()))
            sizes = np.diff(selection.rows.searchsorted(self.bounds))
            is_bulk, chunk = 4 * sizes >= np.diff(self.bounds), np.arange(len(sizes)).repeat(sizes)
            rows = pl.DataFrame({"row": selection.rows[~is_bulk[chunk]]})
            asked.deal(rows.with_columns(table=pl.lit(table, pl.Int32)), chunk[~is_bulk[chunk]])
            bulk.append(where(is_bulk))
        for number in range(len(self.bounds) - 1):
            if lists := list(asked.take(number)):
                rows = pl.concat(lists)
                few.deal(_compact(self._taken(number, rows["row"].to_numpy())), rows["table"].to_numpy())
        for table, chunks in enumerate(bulk):
            (columns,) = selections.take(table)
            selection = Selection(*map(pl.Series.to_numpy, columns))
            own = np.split(selection.rows, selection.rows.searchsorted(self.bounds[1:]))
            yield selection, [*few.take(table), *(self._taken(each, own[each]) for each in chunks.tolist())]

    def _taken(self, chunk: int, rows: Rows) -> pl.DataFrame:
        (events,) = self._chunks.get(chunk)
        return events[rows - self.bounds[chunk]].with_columns(row=rows)

    def names(self, rows: Rows) -> Iterator[tuple[slice, list[str], list[str]]]:
        """For stretches of these ascending events: their runs and their branches."""
        for chunk, (start, end) in enumerate(pairwise(rows.searchsorted(self.bounds).tolist())):
            for events in self._chunks.get(chunk, ("run", "branch")) if start < end else ():
                named = events[rows[start:end] - self.bounds[chunk]]
                ordinals = self.index.ordinal.take(self.index.segment.take(rows[start:end]))
                yield (
                    slice(start, end),
                    named["run"].to_list(),
                    attempt_names(named["branch"].to_list(), ordinals),
                )


def as_one(pieces: list[pl.DataFrame]) -> pl.DataFrame:
    """It empties the list."""
    order = pl.concat(piece["row"] for piece in pieces).arg_sort()
    return combine(pieces.pop(0) for _ in range(len(pieces)))[order]


def _first_look(stream: Stream) -> tuple[list[str], pl.Series, pl.Series, int]:
    """The columns that may order the events; the outermost prefixes of scans; the keys that have writes
    based on others; and the number of events.
    """
    count, logged, prefixes, records, joins_runs = 0, {"seq": 0, "ts": 0}, set[str](), set[str](), False
    for events in stream(["seq", "ts", "op", "key", "based_on", "semantics"]):
        if "semantics" in events and (events["semantics"] != "agents").any():
            raise UncuttableError("only agent logs can be audited in excerpts")
        count += events.height
        joins_runs |= "scope" in events and events["scope"].count() > 0
        for name in logged.keys() & events.columns:
            logged[name] += events[name].count()
        if "key" in events:
            prefixes.update(events["key"].filter(events["op"] == "scan").unique())
            if "based_on" in events:
                records.update(events["key"].filter(events["based_on"].is_not_null()).unique().drop_nulls())
    outermost: list[str] = []
    for prefix in sorted(prefixes):
        if not outermost or not prefix.startswith(outermost[-1]):
            outermost.append(prefix)
    by_seq, is_timed = (
        ["seq"] * (logged["seq"] == count),
        logged["ts"] > 0 if joins_runs else logged["ts"] == count,
    )
    if joins_runs:
        ways = ["ts"] if is_timed else ["arrival", *by_seq]
    else:
        ways = by_seq + ["ts"] * is_timed or ["arrival"]
    return (
        ways,
        pl.Series(outermost, dtype=pl.String),
        pl.Series(list(records), dtype=pl.String),
        count,
    )


def _whole_piles(piles: SpillBuffer, count: int) -> Iterator[pl.DataFrame]:
    for pile in range(count):
        if pieces := list(piles.take(pile)):
            yield pl.concat(pieces.pop(0) for _ in range(len(pieces)))


def _compact(events: pl.DataFrame) -> pl.DataFrame:
    """Adding to text copies it. A few cells would otherwise keep their whole chunk's text in memory."""
    return events.with_columns(pl.col(pl.String) + "")
