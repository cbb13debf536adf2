"""The ordered events of many runs, as integer columns. An event's row number is also its moment."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditor.columns.arrays import (
    NONE,
    Ints,
    Mask,
    changes,
    factorize,
    filled,
    least,
    pick,
    sort_order,
    where,
)
from auditor.columns.frames import codes, integers, present
from auditor.config import Config
from auditor.config.units import seconds
from auditor.core.lazy import lazy
from auditor.core.report import Evidence
from auditor.core.vocabulary import INFERRED, POSSIBLE, PROVEN, Op
from auditor.facts.excerpt import Excerpt
from auditor.facts.keys import KeyTraits
from auditor.facts.ordering import DISPUTED, clocks

_IGNORED = len(Op)
_NAMED_OPS = (Op.LOCK, Op.RESERVE, Op.RELEASE, Op.SEND, Op.RECEIVE, Op.CALL, Op.COMPENSATE)


class Log:
    """A scope is one run, or several that share keys. Its rows are together, and in one order."""

    def __init__(
        self,
        events: pl.DataFrame,
        by_clock: Ints,
        config: Config,
        sharing: bool = False,
        excerpt: Excerpt | None = None,
    ) -> None:
        """`sharing` is what to assume of the keys of a scope that may or may not be shared."""
        self.events = events
        self.excerpt = excerpt
        self.config = config
        self.size = events.height
        self.by_clock = by_clock
        """By event: what orders its run. See `auditor.facts.ordering`."""
        op: Ints = events["op"].to_physical().cast(pl.Int8).to_numpy()
        self.deletes = where(op == Op.DELETE.value)
        self.op: Ints = np.where(op == Op.DELETE.value, np.int8(Op.WRITE), op) if len(self.deletes) else op
        """A delete is a write here."""

        run, scope = codes(events["run"]), codes(events["scope"])
        joined = scope != NONE
        self.joins_runs = bool(joined.any())
        self.scope_starts = where(
            changes(scope, np.where(joined, NONE, run)) if self.joins_runs else changes(run)
        )
        lengths = np.diff(self.scope_starts, append=self.size)
        self.scope: Ints = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        self.run: Ints
        self.run, self.first_of_run = factorize(run) if self.joins_runs else (self.scope, self.scope_starts)

        name = codes(events["key"])
        keyed = where(name != NONE)
        owner = self.run.take(keyed)
        if self.joins_runs:
            shared = joined & events["shared"].fill_null(sharing).to_numpy()
            owner = np.where(shared.take(keyed), -1 - self.scope.take(keyed), owner)
        stores = [codes(events["store"]).take(keyed)] if events["store"].count() else []
        self.key = filled(self.size, NONE)
        """A number for each key that runs share, and for each run's each other key."""
        self.key[keyed], firsts = factorize(owner, name.take(keyed), *stores)
        self.key_rows = keyed[firsts].astype(np.int32)
        """Each key's first event."""
        self.is_shared: Mask = owner.take(firsts) < 0
        """By key."""
        self.traits = KeyTraits(events, self.key, self.key_rows, config)
        self._rows: dict[tuple[Op, ...], Ints] = {}
        self._flags: dict[tuple[str, bool], Mask] = {}

    def rows(self, *ops: Op) -> Ints:
        """The events with these ops, in order, less those on ignored keys."""
        if ops not in self._rows:
            if len(ops) == 1:
                self._rows[ops] = where(self._audited_op == ops[0].value).astype(np.int32)
            else:
                self._rows[ops] = np.sort(np.concatenate([self.rows(op) for op in ops]))
        return self._rows[ops]

    @lazy
    def first_access(self) -> Ints:
        """By key: its first read or write. A lock of the same name says nothing of the record."""
        rows = self.rows(Op.READ, Op.REBIND, Op.WRITE)
        return least(len(self.key_rows), self.key.take(rows), rows)

    def own(self, rows: Ints) -> Ints:
        """Those of these events that this log answers for: all, unless it is an excerpt."""
        return rows if self.excerpt is None else rows[self.excerpt.owned.take(rows)]

    @lazy
    def _audited_op(self) -> Ints:
        # Events on ignored keys stay in the table, since they still begin attempts.
        if not self.traits.ignored.any():
            return self.op
        return np.where((self.key != NONE) & self.traits.ignored[self.key], _IGNORED, self.op)

    @property
    def ignored(self) -> Ints:
        """The events on ignored keys."""
        return where(self._audited_op == _IGNORED)

    def says(self, field: str, rows: Ints, value: bool = True) -> Mask:
        """Whether these events logged a flag with this value."""
        return self.flag(field, value).take(rows)

    def flag(self, field: str, value: bool = True) -> Mask:
        """By event: whether it logged a flag with this value."""
        if (field, value) not in self._flags:
            column = self.events[field]
            logged = column.null_count() < self.size
            self._flags[field, value] = (
                column.eq_missing(value).to_numpy() if logged else np.zeros(self.size, np.bool_)
            )
        return self._flags[field, value]

    def idempotent(self, rows: Ints) -> Mask:
        by_key = self.traits.idempotent[self.key[rows]] & ~self.says("idempotent", rows, False)
        return self.says("idempotent", rows) | by_key

    @lazy
    def label(self) -> Ints:
        """Each event's `commutes` label, or `NONE`."""
        logged = codes(self.events["commutes"])
        if (self.traits.label == NONE).all():
            return logged
        return np.where(logged == NONE, pick(self.traits.label, self.key), logged)

    @lazy
    def ids(self) -> Ints:
        """By event: a number for its `id`, or `NONE`.

        Some logs give every event one, and most mean nothing.
        """
        column, ids = filled(self.size, NONE), self.events["id"]
        if ids.count():
            has_id = present(ids)
            named = _NAMED_OPS + (Op.WRITE, Op.INCREMENT) * bool(has_id[self.rows(Op.COMPENSATE)].any())
            rows = np.concatenate([self.rows(op)[has_id.take(self.rows(op))] for op in named])
            column[rows] = codes(ids.gather(rows))
        return column

    def text(self, field: str, rows: Ints) -> list[str]:
        return self.events[field].gather(rows).to_list()

    @lazy
    def run_names(self) -> list[str]:
        return self.text("run", self.first_of_run)

    def rows_of_run(self, run: int) -> Ints:
        return self._by_run[self._run_bounds[run] : self._run_bounds[run + 1]]

    def rows_of_scope(self, scope: int) -> Ints:
        return np.arange(*np.append(self.scope_starts, self.size)[scope : scope + 2], dtype=np.int32)

    def position(self, rows: Ints) -> Ints:
        """Each event's place in its own run, from 0."""
        if self.excerpt is not None:
            return self.excerpt.position.take(rows)
        if not self.joins_runs:
            return rows - self.scope_starts.take(self.scope.take(rows))
        return self._place_by_run.take(rows) - self._run_bounds.take(self.run.take(rows))

    def rows_of(self, events: Sequence[Evidence]) -> Ints:
        """The rows of a finding's events."""
        runs = np.array([self._run_numbers[event.run] for event in events], np.int32)
        return self._by_run.take(
            self._run_bounds[runs] + np.array([each.position for each in events], np.int32)
        )

    @lazy
    def _run_numbers(self) -> dict[str, int]:
        return {name: run for run, name in enumerate(self.run_names)}

    @lazy
    def _by_run(self) -> Ints:
        return sort_order(self.run).astype(np.int32)

    @lazy
    def _place_by_run(self) -> Ints:
        place = np.empty(self.size, np.int32)
        place[self._by_run] = np.arange(self.size, dtype=np.int32)
        return place

    @lazy
    def _run_bounds(self) -> Ints:
        return np.append(0, np.bincount(self.run).cumsum()).astype(np.int32)

    @lazy
    def absent(self) -> Mask:
        """By event: whether it is a delete, or a read that saw no record."""
        absent: Mask = self.flag("absent") & (self.op != Op.WRITE.value)
        absent[self.deletes] = True
        return absent

    def order_certainty(self, first: Ints, second: Ints) -> Ints:
        """How sure it is that each two events happened in the order in which they stand."""
        certainty = filled(len(first), PROVEN)
        if not self.has_doubtful_order:
            return certainty
        real = where((first < self.size) & (second < self.size) & (first != second))
        earlier, later = np.minimum(first[real], second[real]), np.maximum(first[real], second[real])
        began, ended, timed = self._times
        clock = self.clock
        gap = began[later] - ended[earlier]
        intervals = (ended[earlier] != began[earlier]) | (ended[later] != began[later])
        other_run, untimed = self.run[earlier] != self.run[later], ~(timed[earlier] & timed[later])
        other_clock = ((self.by_clock[earlier] != 0) | intervals | other_run) & (
            clock[earlier] != clock[later]
        )
        within_skew = (gap <= 0) | (gap < round(seconds(self.config.clock_skew) * 1e9)) | untimed
        disputed = (self.by_clock[earlier] == DISPUTED) & ~other_run
        backwards = (intervals | (other_run & ~untimed)) & (gap < 0)
        certainty[real] = np.select(
            [
                backwards | (other_clock & (within_skew | disputed)),
                other_clock | (other_run & (untimed | (gap == 0))),
            ],
            [POSSIBLE, INFERRED],
            PROVEN,
        )
        return certainty

    @lazy
    def clock(self) -> Ints:
        return clocks(self.events)

    @lazy
    def _times(self) -> tuple[Ints, Ints, Mask]:
        """By event: when it began and ended, and whether it says."""
        began, ended = self.events["ts"], self.events["ts_end"]
        start = integers(began)
        return (start, integers(ended.fill_null(began)) if ended.count() else start, present(began))

    @lazy
    def has_doubtful_order(self) -> bool:
        return self.joins_runs or bool(self.by_clock.any()) or self.events["ts_end"].count() > 0
