"""The integers that are held of a whole scope, and from them the events that an excerpt needs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.columns.arrays import (
    NONE,
    Ints,
    Mask,
    Rows,
    distinct,
    filled,
    joined_pairs,
    marked,
    pick,
    sort_order,
    spread,
    where,
)
from auditor.columns.ranges import merged
from auditor.core.report import Gap
from auditor.core.vocabulary import Op
from auditor.engine.excerpts.keys import ACCESSES, Actors, Chains
from auditor.engine.excerpts.runs import LONG, Outline


class _Pairs:
    """For each number, the rows that go with it."""

    def __init__(self, pairs: list[tuple[Ints, Ints]]) -> None:
        one, other = joined_pairs(pairs)
        order = sort_order(one)
        self.one, self.other = one.take(order), other.take(order)

    def of(self, numbers: Ints) -> Ints:
        numbers = numbers.astype(np.int32, copy=False)
        starts = self.one.searchsorted(numbers)
        has_any = pick(self.one, starts) == numbers
        starts = starts[has_any]
        return self.other.take(spread(starts, self.one.searchsorted(numbers[has_any], "right") - starts)[0])


class Selection(NamedTuple):
    rows: Rows
    owned: Mask
    in_graph: Mask


class Index:
    """Rows are those of the whole scope in its order. See `runs.Outline` and `keys.Chains`."""

    def __init__(
        self, op: Ints, based: Rows, outlines: Iterable[tuple[Rows, Outline]], joins_runs: bool
    ) -> None:
        """`based` are the writes that are based on another key."""
        self.size, self.op, self._based = len(op), op, based
        self.segment, self._by_segment = filled(self.size, 0), filled(self.size, 0)
        self.position = filled(self.size, 0) if joins_runs else None
        self.settled, self.gaps = [filled(self.size, 0)], list[Gap]()
        self._lineage, self._run_ties = list[tuple[Rows, Rows]](), list[tuple[Rows, Rows]]()
        segments, links, frames, count, done = [], [], [], 0, 0
        for rows, outline in outlines:
            self.segment[rows] = outline.segment + count
            self._by_segment[done : done + len(rows)] = rows.take(sort_order(outline.segment))
            if self.position is not None:
                self.position[rows] = np.arange(len(rows)) if outline.position is None else outline.position
            if len(outline.settled) > len(self.settled):
                self.settled.append(self.settled[0].copy())
            for column, own in zip(self.settled, (outline.settled[0], outline.settled[-1]), strict=False):
                column[rows] = rows.take(own)
            sizes = np.bincount(outline.segment, minlength=outline.segments.height).astype(np.int32)
            segments.append(
                outline.segments.with_columns(
                    pl.col("branch") + count,
                    horizon=rows.take(outline.segments["horizon"].to_numpy()),
                    end=done + sizes.cumsum(dtype=np.int32),
                )
            )
            links.append((rows.take(outline.links), outline.linked + count))
            frames.append((outline.frame[0] + count, rows.take(outline.frame[1])))
            self._run_ties.append((rows.take(outline.ties[0]), rows.take(outline.ties[1])))
            self._lineage.append((rows.take(outline.lineage[0]), rows.take(outline.lineage[1])))
            self.gaps.append(outline.holes)
            count, done = count + len(sizes), done + len(rows)
        table = pl.concat(segments)
        del segments
        self.branch, self.run, self.ordinal, self.by_clock, self.flags, self._horizon, self._end = (
            table.drop_in_place(name).to_numpy()
            for name in ("branch", "run", "ordinal", "by_clock", "flags", "horizon", "end")
        )
        """By segment."""
        self.links, self._frames = _Pairs(links), _Pairs(frames)

    def take_lineage(self) -> tuple[Rows, Rows]:
        return joined_pairs(self._lineage.pop() for _ in range(len(self._lineage)))

    def actors(self, rows: Rows) -> Actors:
        segment = self.segment.take(rows)
        return Actors(self.branch.take(segment), self.flags.take(segment), self._horizon.take(segment))

    def add_chains(self, piles: Iterable[Chains], most: int) -> None:
        self._by_chain, self._place = filled(most, 0), filled(self.size, NONE)
        # The bounds before and after a stretch: a point is both, and a chain's ends are one each.
        opens, closes, ties, done = [], [], self._run_ties, 0
        for chains in piles:
            size = len(chains.rows)
            self._by_chain[done : done + size] = chains.rows
            self._place[chains.rows] = np.arange(done, done + size, dtype=np.int32)
            opens.append((done + chains.firsts).astype(np.int32))
            closes.append((done + chains.points).astype(np.int32))
            ties.append(chains.ties)
            done += size
        self._firsts = np.concatenate([*opens, filled(1, done)])
        self._points = np.concatenate([filled(1, NONE), *closes, filled(1, done)])
        self._ties = _Pairs(ties)
        ties.clear()

    def forget_all_but_branches(self) -> None:
        """Once no more excerpts are wanted."""
        del self._by_chain, self._place, self._firsts, self._points, self._ties, self._by_segment
        del self._frames, self.settled, self._horizon, self._end, self.position, self.op, self.run

    def stretch(self, start: int, end: int) -> Selection:
        """For all rules but the search for cycles: it owns the segments that begin in these rows."""
        segments = distinct(self.segment[start:end])
        own = self._events_of(segments[self._by_segment.take(pick(self._end, segments - 1, 0)) >= start])
        here = np.arange(start, end, dtype=np.int32)
        own = np.append(own[~self._stands_alone(own)], here[self._stands_alone(here)])
        included = marked(self.size, own)
        told = self._with_context(included)
        rows = where(self._with_frames(included)).astype(np.int32)
        owned = marked(len(rows), rows.searchsorted(np.sort(own)))
        return Selection(rows, owned, told.take(rows) & (self._place.take(rows) != NONE))

    def cycles(self, steps: Rows) -> Selection:
        """For the search for cycles: it owns the steps that are settled at these moments."""
        owned = marked(self.size, steps)
        in_graph = np.logical_or.reduce([owned[settled] for settled in self.settled])
        included = in_graph.copy()
        # The writes beside its own decide which hubs there are, and so which of equal witnesses is told.
        in_graph |= self._with_context(included) & (self.op == Op.WRITE.value)
        included |= owned
        for settled in self.settled:
            ends = distinct(settled[in_graph])
            included[np.append(ends, self._ties.of(ends))] = True
        rows = where(self._with_frames(included)).astype(np.int32)
        return Selection(rows, owned.take(rows), in_graph.take(rows))

    def _stands_alone(self, rows: Rows) -> Mask:
        """A long branch's merges. If it never commits, they would bring the whole run with them."""
        found: Mask = self.op.take(rows) == Op.MERGE.value
        found[found] = self.flags.take(self.segment.take(rows[found])) & LONG != 0
        return found

    def _with_context(self, included: Mask) -> Mask:
        """Adds what it takes to judge these events. Returns those whose part in their chain can be told."""
        rows = self._events_of(distinct(self.segment.take(where(included))))
        included[rows[~self._stands_alone(rows)]] = True
        included[self._ties.of(where(included))] = True
        rows = where(included)
        horizon = np.where(
            _IS_ACCESS.take(self.op.take(rows)), self._horizon.take(self.segment.take(rows)), rows
        )
        included[self._stretches(rows, horizon)] = True
        if len(based := self._based[included.take(self._based)]):
            rows = self._events_of(distinct(self.segment.take(based)))
            included[self._stretches(rows, np.maximum(rows, horizon.max()))] = True
        told = included.copy()
        included[self._ties.of(where(told))] = True
        return told

    def _stretches(self, rows: Rows, horizon: Rows) -> Rows:
        """The chain of each event, from the last point before it to the first after its horizon."""
        place = self._place.take(rows)
        order = where(place != NONE)
        order = order[sort_order(place[order])]
        place, rows, horizon = place[order], rows[order], horizon[order]
        chain = self._firsts.searchsorted(place, "right")
        low, high = (
            place.copy(),
            np.minimum(self._firsts.take(chain) - 1, place + (horizon - rows).clip(min=0)),
        )
        asking = where(low < high)
        while len(asking):
            middle = (low[asking] + high[asking] + 1) // 2
            is_within = self._by_chain.take(middle) <= horizon[asking]
            low[asking[is_within]], high[asking[~is_within]] = middle[is_within], middle[~is_within] - 1
            asking = asking[low[asking] < high[asking]]
        starts = np.maximum(
            self._points.take(self._points.searchsorted(place) - 1), self._firsts.take(chain - 1)
        )
        ends = np.minimum(
            self._points.take(self._points.searchsorted(low, "right")) + 1, self._firsts.take(chain)
        )
        starts, ends = merged(starts, ends)
        return self._by_chain.take(spread(starts, ends - starts)[0])

    def _with_frames(self, included: Mask) -> Mask:
        """Adds enough of each branch that is mentioned, and of those above it, to tell its fate."""
        rows, framed = where(included), np.zeros(len(self.branch), np.bool_)
        while len(rows):
            segments = distinct(
                np.append(self.segment.take(rows), self.links.of(rows[_IS_LINK.take(self.op.take(rows))]))
            )
            is_long = self.flags.take(segments) & LONG != 0
            stops = self._horizon.take(segments[is_long])
            branches = self.branch.take(segments)
            branches = distinct(branches[~framed.take(branches)])
            framed[branches] = True
            short = branches[self.flags.take(branches) & LONG == 0]
            rows = np.concatenate([stops, self._events_of(short), self._frames.of(branches)])
            rows = distinct(rows[~included.take(rows)])
            included[rows] = True
        return included

    def _events_of(self, segments: Ints) -> Rows:
        starts = pick(self._end, segments - 1, 0)
        return self._by_segment.take(spread(starts, self._end.take(segments) - starts)[0])


_IS_ACCESS, _IS_LINK = (np.isin(np.arange(len(Op)), ops) for ops in (ACCESSES, (Op.SPAWN, Op.MERGE)))
