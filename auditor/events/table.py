"""The columns of the event table: one for each of `auditor.core.fields`, and where the event stands.

A null cell means that the event didn't log the field. `run`, `branch`, `op`, `file` and `line` never are.
Times are nanoseconds since the epoch, and a null `semantics` is "agents".

`value` is text: a cell that parses as JSON is that JSON value, and any other cell is a string. So the string
`draft` is held as `draft`, the number 1 as `1`, and the string "1" as `"1"`. See `auditor.events.values`.
"""

from collections.abc import Iterable
from typing import get_args

import polars as pl

from auditor.core.fields import FIELDS, Field, Kind
from auditor.core.vocabulary import OP_NAMES, Visibility

OP = pl.Enum(OP_NAMES)
NAME = pl.Categorical()

_DTYPES: dict[Kind, pl.DataType] = {
    "name": NAME,
    "text": pl.String(),
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "flag": pl.Boolean(),
    "time": pl.Int64(),
    "version": pl.Int64(),
    "value": pl.String(),
}


def dtype_of(field: Field) -> pl.DataType:
    return pl.Enum(field.words) if field.words else _DTYPES[field.kind]


CONTEXT: dict[str, pl.DataType] = {
    "scope": pl.UInt32(),  # the same for runs that share keys; null for a run that is alone
    "edge": pl.Enum(["start", "end", "unclear-end"]),  # the event is so near it that its run may be cut
    "likely_visible": pl.Enum(get_args(Visibility)),  # of its key, as reads elsewhere show
    "shuffled": pl.Boolean(),  # the order of its file's lines means nothing
}
"""What the rest of the trace says of an event. `auditor.engine.scopes` adds it, and no source does."""

SCHEMA = pl.Schema(
    {
        **{field.column: dtype_of(field) for field in FIELDS},
        "version_name": pl.String(),  # a version that is not an integer
        "file": NAME,
        "line": pl.UInt32(),  # the row, from 1, where the format has no lines
        **CONTEXT,
    }
)


_UNCODED = {name: pl.String() if dtype == NAME else dtype for name, dtype in SCHEMA.items()}


def typed(events: pl.DataFrame, coded: bool = True) -> pl.DataFrame:
    """Give the table's types to those of its columns that valid events have.

    Names that leave memory aren't `coded`: a process has one table of codes, which only a part should fill.
    """
    types = SCHEMA if coded else _UNCODED
    casts = {name: types[name] for name, dtype in events.schema.items() if dtype != types.get(name, dtype)}
    return events.with_columns(events[name].cast(dtype) for name, dtype in casts.items()) if casts else events


def conform(events: pl.DataFrame) -> pl.DataFrame:
    """Give valid events the table's columns and types. Columns left out are null, and take no memory."""
    present = set(events.columns)
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in SCHEMA.items() if name not in present]
    return typed(events).with_columns(absent).select(SCHEMA.names()).head(events.height)


def combine(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """One conforming table of several that have different columns. It shares their memory.

    polars would join the nulls that it fills in, and then copy every column, as they are no longer cut alike.
    """
    pieces = list(map(typed, tables))
    schema = {name: dtype for piece in pieces for name, dtype in piece.schema.items()}

    def widened(piece: pl.DataFrame) -> pl.DataFrame:
        own = piece.to_dict()
        nulls = {name: pl.Series(dtype=schema[name]).clear(len(piece)) for name in schema.keys() - own}
        return pl.DataFrame(schema | own | nulls)

    return conform(pl.concat(map(widened, pieces)))


def without_empty_columns(events: pl.DataFrame) -> pl.DataFrame:
    nulls = events.null_count().row(0, named=True)
    return events.select(name for name, count in nulls.items() if count < events.height and name in SCHEMA)
