"""Where a scope's cycles may be, from its edges alone. A step goes by the moment when it is settled."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditor.columns.arrays import (
    Ints,
    Rows,
    changes,
    distinct,
    joined_pairs,
    least,
    marked,
    minor_of,
    pair,
    sort_order,
    where,
)
from auditor.engine.excerpts.index import Index
from auditor.events.spill_buffer import SpillBuffer
from auditor.graph.components import strong_components
from auditor.rules.rule import Conflicts


class Tangles:
    """Its graph has the edges of every reading, so a cycle of any of them lies in one of its components."""

    def __init__(self, index: Index, room: int, realtime: bool) -> None:
        self._index, self._realtime = index, realtime
        self._edges, self._size = SpillBuffer(room), index.size
        self._put(*index.take_lineage())

    def add(self, conflicts: Conflicts) -> None:
        """Hubs are negative."""
        index, ends = self._index, np.stack([conflicts.source, conflicts.target])
        rows, hubs = ends.clip(min=0), self._size - 1 - ends
        self._size -= int(ends.min(initial=0))
        # Within a merged winner, only one branch's own order is sure to make no cycle.
        is_news = (np.diff(index.branch.take(index.segment.take(rows)), axis=0)[0] != 0) | (ends[0] > ends[1])
        for settled in index.settled:
            source, target = np.where(ends < 0, hubs, settled.take(rows))
            self._put(*(each[(source != target) | is_news] for each in (source, target)))

    def batches(self, size: int) -> Iterator[Rows]:
        """Whole components that may hold a cycle, about so many steps at a time."""
        source, target = joined_pairs(
            (one.to_numpy(), other.to_numpy()) for one, other in self._edges.take(0)
        )
        is_node = marked(self._size, source)
        is_node[target] = True
        moments, number = where(is_node).astype(np.int32), is_node.cumsum(dtype=np.int32) - 1
        source, target = number.take(source), number.take(target)
        del is_node, number
        steps = np.arange(moments.searchsorted(self._index.size), dtype=np.int32)
        if self._realtime:  # Each step may have ended before the next began.
            source, target = np.append(source, steps[:-1]), np.append(target, steps[1:])
        label = strong_components(source, target, len(moments))
        tangled = where(
            marked(len(label), label[source[label.take(source) == label.take(target)]])[label[steps]]
        )
        first = least(len(label), label[tangled], tangled)[label[tangled]]
        order = sort_order(first)
        batch = np.maximum.accumulate(np.arange(len(order)) * changes(first[order])) // size
        return iter(np.split(moments[tangled[order]], where(changes(batch)))[1:])

    def _put(self, source: Ints, target: Ints) -> None:
        pairs = distinct(pair(source, target))
        self._edges.put(
            0, pl.DataFrame({"source": (pairs >> 32).astype(np.int32), "target": minor_of(pairs)})
        )
