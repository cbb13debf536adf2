"""Deals the events of tables out to the parts that they belong to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.columns.arrays import NONE, Ints, changes, where
from auditor.events.spill_buffer import SpillBuffer, size_of

_MOST_SLICES = 8
_MOST_MIXED_BYTES = 100 << 20


class Route(NamedTuple):
    """Where the events of one table go, by stretch of events of one run."""

    lengths: Ints
    parts: Ints
    """`NONE` for a stretch that is left out."""
    scopes: Ints | None

    def scoped(self, events: pl.DataFrame) -> pl.DataFrame:
        if self.scopes is None:
            return events
        scope = pl.Series(self.scopes.repeat(self.lengths))
        return events.with_columns(scope=scope.cast(pl.UInt32, strict=False))

    def labelled(self, events: pl.DataFrame) -> pl.DataFrame:
        return events.with_columns(part=pl.Series(self.parts.repeat(self.lengths)))


def by_part(labelled: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    events = labelled.filter(pl.col("part") != NONE)
    for (part,), piece in events.partition_by("part", as_dict=True, include_key=False).items():
        yield part, piece


class Waiting:
    """The pieces of the parts that aren't whole yet."""

    def __init__(self, budget: int) -> None:
        self._piles, self._budget = SpillBuffer(budget), budget
        self._mixed: list[pl.DataFrame] = []
        self._mixed_bytes = 0

    def deal(self, events: pl.DataFrame, route: Route) -> None:
        events, starts = route.scoped(events), where(changes(route.parts))
        if len(starts) > _MOST_SLICES or self._mixed:
            # Tables in which many parts take turns are cut up several at a time, or the pieces would be tiny.
            self._mixed.append(route.labelled(events))
            self._mixed_bytes += size_of(events)
            if self._mixed_bytes > min(self._budget // 2, _MOST_MIXED_BYTES):
                self._cut_up()
            return
        bounds = np.append(0, route.lengths.cumsum())[np.append(starts, len(route.parts))].tolist()
        for at, part in enumerate(route.parts[starts].tolist()):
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
        pieces = by_part(pl.concat(self._mixed, how="diagonal_relaxed"))
        self._mixed, self._mixed_bytes = [], 0
        for part, piece in pieces:
            self._piles.put(part, piece)
