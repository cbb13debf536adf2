"""Finds the lines that were delivered twice."""

import numpy as np
import polars as pl

from auditor.columns.arrays import Ints, Rows, changes, filled, marked, sort_order, where
from auditor.columns.frames import codes, integers, present
from auditor.events.table import SCHEMA
from auditor.facts.values import canonical_cells

_WHOLE_SECOND = 10**9
_FAULT_IF_REPEATED = ("call", "increment")


def find_repeats(events: pl.DataFrame, run: Ints, time_rank: Ints) -> tuple[Rows, Rows]:
    """The events that equal an earlier one and count once, and those that may or may not be a second one."""
    has_seq = present(events["seq"])
    numbered, stamped = where(has_seq), where(~has_seq & present(events["ts"]))
    numbered = _tied(numbered, run, integers(events["seq"]))
    twice = numbered[_originals(events, numbered) != numbered]
    stamped = _tied(stamped, run, time_rank)
    again, unsure = _at_one_time(
        events, _tied(stamped, run, time_rank, codes(events["branch"])) if len(stamped) else stamped
    )
    # Where other lines of the run were surely delivered twice, so were these.
    sure = np.isin(run[unsure], run[np.concatenate([twice, again])])
    return np.concatenate([twice, again, unsure[sure]]), unsure[~sure]


def _tied(rows: Rows, *columns: Ints) -> Rows:
    """Those that equal another in these columns, with the equal ones together and in order."""
    rows = rows[sort_order(*(column.take(rows) for column in columns))]
    repeats = ~changes(*(column.take(rows) for column in columns))
    return rows[repeats | np.roll(repeats, -1)]


def _originals(events: pl.DataFrame, rows: Rows) -> Rows:
    """For each of these events, the first among them that has the same fields."""
    if not len(rows):
        return rows
    fields = events[rows].select(SCHEMA.names()).drop("file", "line", "shuffled")
    fields = fields.with_columns(canonical_cells(fields["value"]))
    logged = [column.name for column in fields if column.count()]
    return fields.with_columns(row=rows).select(pl.col("row").first().over(logged))["row"].to_numpy()


def _at_one_time(events: pl.DataFrame, rows: Rows) -> tuple[Rows, Rows]:
    """A quick branch does log one thing twice within a tick of its clock, but with other things between."""
    original = _originals(events, rows)
    is_repeat = original != rows
    if not is_repeat.any():
        return rows[:0], rows[:0]
    place = filled(events.height, 0)
    place[rows] = np.arange(len(rows))
    lone = (~is_repeat & ~marked(events.height, original[is_repeat])[rows]).cumsum()
    cited = events[rows]
    is_once_only = (cited["op"].is_in(["write", "delete"]) & cited["version"].is_not_null()).to_numpy()
    elsewhere = codes(cited["file"]) != codes(events["file"].gather(original))
    again = is_repeat & ((lone == lone[place[original]]) | is_once_only | elsewhere)
    is_coarse = integers(cited["ts"]) % _WHOLE_SECOND == 0
    unsure = again & is_coarse & cited["op"].is_in(_FAULT_IF_REPEATED).to_numpy()
    return rows[again & ~unsure], rows[unsure]
