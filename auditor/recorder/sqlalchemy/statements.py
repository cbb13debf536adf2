"""The rows that a statement is about."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.sql import operators, visitors
from sqlalchemy.sql.expression import BindParameter, BooleanClauseList, False_, Null, True_

from auditor.recorder.sqlalchemy.tables import Mapper, Row, is_catalog

Parameters = Mapping[str, Any]


def mapper_of(execution: orm.ORMExecuteState) -> Mapper | None:
    """Also of such as `select(func.count()).select_from(Order)`."""
    annotations = (getattr(each, "_annotations", {}) for each in visitors.iterate(execution.statement))  # type: ignore[arg-type]
    return execution.bind_mapper or next(
        (each["parentmapper"] for each in annotations if "parentmapper" in each), None
    )


def tables_in(statement: Any) -> list[sa.TableClause]:
    """Those of its joins and subqueries too, but not the database's own."""
    parts = [getattr(each, "table", each) for each in visitors.iterate(statement)]
    for target, *_ in getattr(statement, "_setup_joins", ()):
        parts.append(getattr(getattr(target, "property", None), "secondary", None))
    tables = dict.fromkeys(each._deannotate() for each in parts if isinstance(each, sa.TableClause))
    return [table for table in tables if not is_catalog(table.fullname)]


def nests_changes(statement: Any) -> bool:
    """As a WITH clause can."""
    return any(each.element.is_dml for each in visitors.iterate(statement) if isinstance(each, sa.CTE))


def texts_in(statement: Any) -> list[str]:
    return [each.text for each in visitors.iterate(statement) if isinstance(each, sa.TextClause)]


def equalities(statement: Any, given: Parameters, tables: Container[object]) -> tuple[Row, bool]:
    """The columns that a statement's WHERE fixes, and whether it takes every row that has those values."""
    filtered = [each for each in visitors.iterate(statement) if getattr(each, "_where_criteria", ())]
    if len(filtered) == 1 and isinstance(statement, sa.Select) and not statement._where_criteria:
        # As when a query's rows are counted.
        statement = filtered[0] if getattr(statement, "_from_obj", ()) else statement
    equal, conditions = Row(), list(_conjuncts(getattr(statement, "whereclause", None)))
    for condition in conditions:
        if getattr(condition, "operator", None) not in (operators.eq, operators.is_):
            continue
        for column, other in ((condition.left, condition.right), (condition.right, condition.left)):
            if getattr(column, "table", None) not in tables:
                continue
            if isinstance(other, BindParameter):
                equal[column.name] = given.get(other.key, other.effective_value)
            elif isinstance(other, True_ | False_ | Null):
                equal[column.name] = None if isinstance(other, Null) else isinstance(other, True_)
    is_plain = all(each is statement for each in filtered) and not getattr(statement, "_setup_joins", ())
    return equal, len(equal) == len(conditions) and is_plain


def assigned_rows(statement: Any, given: Parameters) -> Iterator[Row]:
    """The known values that an INSERT or UPDATE sets."""
    columns = statement.table.columns
    listed = [row for rows in getattr(statement, "_multi_values", ()) for row in rows]
    for values in listed or [_assignments(statement)]:
        row = Row()
        pairs = values.items() if isinstance(values, Mapping) else zip(columns, values, strict=False)
        for column, value in (*pairs, *given.items()):
            if isinstance(value, BindParameter):
                value = given.get(value.key, value.effective_value)
            column = columns.get(column) if isinstance(column, str) else column
            if column is not None and not isinstance(value, sa.ClauseElement):
                row[column.name] = value
        yield row


def is_relative(statement: Any) -> bool:
    """As `SET n = n + 1` is: it builds on whatever is there, and so loses nothing."""
    values = _assignments(statement).values()
    return bool(values) and all(
        any(isinstance(each, sa.ColumnClause) for each in visitors.iterate(value)) for value in values
    )


def _assignments(statement: Any) -> Mapping[Any, Any]:
    return getattr(statement, "_values", None) or {}


def _conjuncts(clause: Any) -> Iterator[Any]:
    if isinstance(clause, BooleanClauseList) and clause.operator is operators.and_:
        for each in clause.clauses:
            yield from _conjuncts(each)
    elif clause is not None:
        yield clause
