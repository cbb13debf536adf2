"""The row of a mapped object."""

from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm

from auditor.recorder.sqlalchemy.tables import Mapper, Row

State = orm.InstanceState[Any]

_ROUNDING = Context(MAX_PREC, ROUND_HALF_UP)


@lru_cache(maxsize=1024)
def columns(mapper: Mapper) -> dict[str, sa.Column[Any]]:
    """By attribute."""
    return {name: column for name, column in mapper.columns.items() if isinstance(column, sa.Column)}


@lru_cache(maxsize=1024)
def compared_columns(mapper: Mapper) -> dict[str, str]:
    """By attribute, the names of those that a row's writer and its later readers all have at hand."""
    return {
        name: column.name
        for name, column in columns(mapper).items()
        if not mapper.attrs[name].deferred
        and column.server_onupdate is None
        and not getattr(column.onupdate, "is_clause_element", False)
    }


def row_of(state: State) -> Row:
    """The columns whose values are at hand, as the database keeps them."""
    row: Row = {}
    for name, column in columns(state.mapper).items():
        if name in state.dict or (state.key is None and name not in state.expired_attributes):
            value, scale = state.dict.get(name), getattr(column.type, "scale", None)
            if scale is not None and isinstance(value, Decimal | float) and Decimal(value).is_finite():
                value = _ROUNDING.quantize(Decimal(str(value)), Decimal(1).scaleb(-scale))
            row[column.name] = value
    return row


def former_values(state: State) -> Row | None:
    """What a flush replaces, as far as that was loaded. None if it changes no column."""
    histories = {column.name: state.attrs[name].history for name, column in columns(state.mapper).items()}
    if not any(history.has_changes() for history in histories.values()) and not state.expired_attributes:
        return None
    return {name: history.deleted[0] for name, history in histories.items() if history.deleted}
