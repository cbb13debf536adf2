"""What an export shows as a whole: when it starts and ends, and which of its files are in no order."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from auditor.columns.arrays import changes, where
from auditor.columns.frames import integers, present
from auditor.events.store import Store
from auditor.events.table import CONTEXT


@dataclass(frozen=True)
class Export:
    start: int | None = None
    end: int | None = None
    shuffled: tuple[str, ...] = ()
    """The files in which time goes backwards too often for a clock that was set back."""
    head: int | None = None
    tail: int | None = None
    """How near the start, and the end, a run must come for it to be cut there. None if the log can't tell."""

    def marked(self, events: pl.DataFrame) -> pl.DataFrame:
        if self.shuffled:
            events = events.with_columns(shuffled=pl.col("file").is_in(self.shuffled))
        if self.start is None or self.end is None:
            return events
        ts, edges = pl.col("ts"), CONTEXT["edge"]
        end = pl.lit("unclear-end" if self.tail is None else "end", edges)
        edge = pl.when(ts >= self.end - (self.tail or 0)).then(end)
        if self.head is None:
            return events.with_columns(edge=edge)
        return events.with_columns(edge=edge.when(ts <= self.start + self.head).then(pl.lit("start", edges)))


def export_of(store: Store) -> Export:
    times, steps, backwards = [], Counter[str](), Counter[str]()
    # The last timed event of the table before, so that it makes no difference where the tables were cut.
    last_place, last_ts = None, 0
    for table, events in enumerate(store.tables(["file", "ts"]) if "ts" in store.columns else ()):
        if "ts" not in events.columns or not events["ts"].count():
            last_place = None
            continue
        ts, timed = integers(events["ts"]), present(events["ts"])
        file, run = events["file"].rle_id().to_numpy(), store.census.runs_in(table)
        times += [int(ts[timed].min()), int(ts[timed].max())]
        is_step = np.append(False, timed[1:] & timed[:-1]) & ~changes(file, run)
        is_step[0] = timed[0] and last_place == (events["file"][0], run[0])
        is_back = is_step & np.append(ts[0] < last_ts, ts[1:] < ts[:-1])
        last_place, last_ts = (events["file"][-1], run[-1]) if timed[-1] else None, ts[-1]
        starts = where(changes(file))
        for name, total, back in zip(
            events["file"].gather(starts),
            *(np.add.reduceat(each, starts, dtype=np.int64).tolist() for each in (is_step, is_back)),
            strict=True,
        ):
            steps[name] += total
            backwards[name] += back
    shuffled = [name for name, back in backwards.items() if back > max(steps[name] / 10, steps[name] > 1)]
    return Export(min(times, default=None), max(times, default=None), tuple(shuffled))
