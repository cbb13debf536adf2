"""Puts the events of a scope in order, a chunk at a time."""

from collections.abc import Callable, Collection, Iterator

import numpy as np
import polars as pl

from auditor.columns.arrays import NEVER, Ints
from auditor.config import Config
from auditor.config.units import seconds
from auditor.engine.excerpts import UncuttableError
from auditor.events.spill_buffer import SpillBuffer
from auditor.events.table import SCHEMA, combine
from auditor.facts.ordering import EXACT, Ordered, order_events

Stream = Callable[[Collection[str] | None], Iterator[pl.DataFrame]]
"""The scope's tables in file order, with these columns or all."""

_SAMPLES = 64
"""For each chunk."""
_OVERLAP = 8
"""A chunk is ordered together with this fraction of the one before."""


class OwnCountersError(UncuttableError):
    """`seq` doesn't order the run after all."""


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
    held, shown = SCHEMA.to_frame().with_columns(place=pl.lit(0, pl.Int64)).clear(), 0
    chunks = _dealt(stream, by, size, room)
    following = next(chunks, None)
    while following is not None:
        places = pl.concat(table["place"] for table in following)
        events = mark(combine(following)).with_columns(places, is_shown=False)
        del following
        events = pl.concat([held.with_columns(is_shown=pl.int_range(pl.len()) < shown), events])
        ordered = order_events(events.sort("place"), seconds(config.clock_skew))
        if by == "seq" and (ordered.by_clock != EXACT).any():
            raise OwnCountersError("nothing but each process's own `seq` orders the events")
        is_new = ~ordered.events["is_shown"].to_numpy()
        if ordered.problems or is_new[:shown].any():
            raise UncuttableError("neither one `seq` nor the clocks give the events an order")
        events, following = ordered.events.drop("is_shown"), next(chunks, None)
        overlap = 0 if following is None else min(-(-size // _OVERLAP), events.height - shown)
        end = events.height - overlap
        yield Ordered(events[shown:end].drop("place"), ordered.by_clock[shown:end], [], ordered.duplicates)
        shown = min(overlap, end)
        held = events[np.arange(end - shown, events.height)]


def _dealt(stream: Stream, by: str, size: int, room: int) -> Iterator[list[pl.DataFrame]]:
    """Tables that hold ever later events, each event with its `place` in the files.

    A chunk goes as soon as it is whole, so a log that is in order passes through unshuffled.
    """
    step, samples, lowest = max(size // _SAMPLES, 1), [], []
    for _, key in _keyed(stream([by]), by):
        samples.append(key[::step].copy())
        lowest.append(key.min())
    bounds = np.unique(np.sort(np.concatenate(samples))[size // step :: size // step])
    to_come = np.append(np.minimum.accumulate(bounds.searchsorted(lowest, "right")[::-1])[::-1], NEVER)
    piles, done = SpillBuffer(room), 0
    for table, (events, key) in enumerate(_keyed(stream(None), by)):
        events = events.with_columns(pile=bounds.searchsorted(key, "right"))
        for (pile,), piece in events.partition_by("pile", as_dict=True, include_key=False).items():
            piles.put(pile, piece)
        while done < min(to_come[table + 1], len(bounds) + 1):
            if pieces := list(piles.take(done)):
                yield pieces
            done += 1


def _keyed(tables: Iterator[pl.DataFrame], by: str) -> Iterator[tuple[pl.DataFrame, Ints]]:
    """An event that lacks the column goes with the one before it."""
    count, last = 0, np.iinfo(np.int64).min
    for events in tables:
        events = events.with_columns(place=pl.int_range(count, count + events.height))
        column = events[by] if by in events else pl.Series(dtype=pl.Int64).clear(events.height)
        key = column.forward_fill().fill_null(last).to_numpy()
        count, last = count + events.height, key[-1]
        yield events, key
