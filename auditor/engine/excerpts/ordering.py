"""Puts the events of a scope in order, a chunk at a time."""

from collections.abc import Callable, Collection, Iterator

import numpy as np
import polars as pl

from auditor.columns.arrays import NEVER, Ints
from auditor.config import Config
from auditor.config.units import seconds
from auditor.engine.excerpts import UncuttableError
from auditor.events.spill_buffer import SpillBuffer, uncoded
from auditor.events.table import SCHEMA, combine, typed
from auditor.facts.ordering import EXACT, Ordered, order_events

Stream = Callable[[Collection[str] | None], Iterator[pl.DataFrame]]
"""The scope's tables in file order, with these columns or all."""

_SAMPLES = 64
"""For each chunk."""
_OVERLAP = 8
"""A chunk is ordered together with this fraction of the one before."""


class UnorderedError(UncuttableError):
    """The events aren't roughly in the order of the column that dealt them out. Another may do."""

    def __init__(self) -> None:
        super().__init__("neither one `seq` nor the clocks give the events an order")


def in_order(
    stream: Stream,
    mark: Callable[[pl.DataFrame], pl.DataFrame],
    by: str,
    size: int,
    room: int,
    config: Config,
) -> Iterator[Ordered]:
    """Chunks of about `size` events, which follow each other.

    The column `by` deals the events out roughly. The last of each chunk are held back and ordered again with
    the next, so that `order_events` alone decides.
    """
    held, shown = uncoded(SCHEMA.to_frame()).with_columns(arrival=pl.Series(dtype=pl.Int64)), 0
    for pieces, is_last in _dealt(stream, by, size, room):
        arrivals = pl.concat(piece["arrival"] for piece in pieces)
        events = mark(combine(pieces.pop(0) for _ in range(len(pieces)))).with_columns(
            arrivals, is_shown=False
        )
        events = pl.concat([typed(held).with_columns(is_shown=pl.int_range(pl.len()) < shown), events])
        events, by_clock, problems, duplicates = order_events(
            events.sort("arrival"), seconds(config.clock_skew)
        )
        if problems or not events["is_shown"][:shown].all() or (by == "seq" and (by_clock != EXACT).any()):
            raise UnorderedError
        overlap = 0 if is_last else min(-(-size // _OVERLAP), events.height - shown)
        end = events.height - overlap
        yield Ordered(events[shown:end].drop("arrival", "is_shown"), by_clock[shown:end], [], duplicates)
        shown = min(overlap, end)
        held = uncoded(events[np.arange(end - shown, events.height)].drop("is_shown"))
        del events  # And with them their names.


def _dealt(stream: Stream, by: str, size: int, room: int) -> Iterator[tuple[list[pl.DataFrame], bool]]:
    """The pieces of each chunk, whose events have their `arrival` from the files, and whether it is the last.

    A chunk goes as soon as it is whole, so a log that is in order passes through unshuffled.
    """
    step, samples, lowest = max(size // _SAMPLES, 1), [], []
    for _, key in _keyed(stream([by]), by):
        samples.append(key[::step].copy())
        lowest.append(key.min())
    bounds, repeats = np.unique(
        np.sort(np.concatenate(samples))[size // step :: size // step], return_counts=True
    )
    if (repeats > 2).any():  # More events tie than fit in a chunk.
        raise UnorderedError
    to_come = np.append(np.minimum.accumulate(bounds.searchsorted(lowest, "right")[::-1])[::-1], NEVER)
    piles, done = SpillBuffer(room), 0
    for table, (events, key) in enumerate(_keyed(stream(None), by)):
        piles.deal(events, bounds.searchsorted(key, "right"))
        while done < min(to_come[table + 1], len(bounds) + 1):
            if pieces := list(piles.take(done)):
                yield pieces, done == len(bounds)
            done += 1


def _keyed(tables: Iterator[pl.DataFrame], by: str) -> Iterator[tuple[pl.DataFrame, Ints]]:
    """An event that lacks the column goes with the one before it."""
    count, last = 0, np.iinfo(np.int64).min
    for events in tables:
        events = events.with_columns(arrival=pl.int_range(count, count + events.height))
        column = events[by] if by in events else pl.Series(dtype=pl.Int64).clear(events.height)
        key = column.forward_fill().fill_null(last).to_numpy()
        count, last = count + events.height, key[-1]
        yield events, key
