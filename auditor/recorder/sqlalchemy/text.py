"""Turns SQL text into statements about the same rows, which are logged and never run.

Only the plainest forms are taken apart. Any other query may have read any row of the tables that it names.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import sqlalchemy as sa

from auditor.recorder.sqlalchemy.tables import is_catalog, table_named

_UNKNOWN: sa.ColumnClause[Any] = sa.literal_column("unknown")
_FLAGS = re.IGNORECASE | re.DOTALL
_LITERAL = re.compile(
    r"(?P<comment>--[^\n]*|/\*.*?\*/)|'(?P<text>(?:[^']|'')*)'|(?<![:\w]):(?P<name>\w+)|%\((?P<named>\w+)\)s"
    r"|\$(?P<place>\d+)|(?P<next>\?|%s)|(?<![\w.])(?P<number>\d+)(?![\w.])",
    _FLAGS,
)
_WHERE = r"(?: where (?P<where>.*?))?"
_SELECT = re.compile(
    rf"select .*? from (?P<table>[\w.]+)(?: (?:as )?\w+)??{_WHERE}"
    r"(?: order by .*?)?(?P<limit> limit .*?)?(?P<locks> for (?:update|share|no key|key).*)?",
    _FLAGS,
).fullmatch
_UPDATE = re.compile(
    rf"update (?P<table>[\w.]+) set (?P<set>.*?){_WHERE}(?: returning .*)?", _FLAGS
).fullmatch
_DELETE = re.compile(rf"delete from (?P<table>[\w.]+){_WHERE}(?: returning .*)?", _FLAGS).fullmatch
_INSERT = re.compile(
    r"insert into (?P<table>[\w.]+) ?(?:\((?P<columns>[\w, ]+)\))?"
    r" ?values ?\((?P<rows>[^()]*(?:\), ?\([^()]*)*)\)",
    _FLAGS,
).fullmatch
_changes_rows = re.compile(
    r"\b((insert|replace|merge)( or \w+)? into|update( \S+){1,3} set|delete from)\b"
    r"|(^|; ?)(truncate|call|do|exec|execute|copy)\b",
    _FLAGS,
).search
_is_definition = re.compile(
    r"create (or replace )?(trigger|function|procedure) .*|(create|alter) [^;]*", _FLAGS
).fullmatch
_is_query = re.compile(r"(^|; ?)[( ]*(select|with|table|values|declare)\b", _FLAGS).search
_NOT_A_SOURCE = re.compile(r"\b(distinct|(extract|substring|trim|overlay) ?\([^()]*?) from\b", _FLAGS)
_sources = re.compile(r"\b(?:from|join|table) ([a-z_][\w.]*+)(?! ?\()", _FLAGS).findall
_calls = re.compile(r"\b(?:select|from) ([\w.]+)\(", _FLAGS).findall
_is_built_in = re.compile(
    r"now|version|database|current_\w+|txid_\w+|set_config|nextval|currval|setval|last\w+|changes|random"
    r"|\w*uuid\w*|date\w*|cast|extract|coalesce|generate_series|unnest|json\w*|\w+_lock",
    _FLAGS,
).fullmatch


def statements_for(sql: str, given: Any) -> list[Any] | None:
    """None if there is no telling what it read or changed."""
    sql, values = _without_values(sql, given)
    if _is_definition(sql):
        return []
    is_simple = not re.search(r".\bselect\b|;|^update .* from ", sql, _FLAGS)
    match = is_simple and (_SELECT(sql) or _UPDATE(sql) or _DELETE(sql) or _INSERT(sql))
    if match and (table := table_named(match["table"])) is not None:
        return [_statement(table, match.groupdict(), values)]
    if _changes_rows(sql):
        return None
    if not _is_query(sql):
        return []
    own_names = re.findall(r"(\w+)(?: ?\([\w, ]+\))? as (?:\w+ ){0,2}\(", sql, _FLAGS)
    sources = [name for name in _sources(_NOT_A_SOURCE.sub("", sql)) if name not in own_names]
    # A view or a stored function hides its tables.
    if any(table_named(name) is None and not is_catalog(name) for name in sources):
        return None
    if not sources and not all(is_catalog(name) or _is_built_in(name) for name in _calls(sql)):
        return None
    tables = map(table_named, dict.fromkeys(re.findall(r"[\w.]+", sql)))
    return [sa.select(table).where(_UNKNOWN) for table in tables if table is not None]


def _without_values(sql: str, given: Any) -> tuple[str, dict[str, object]]:
    """On one line, with a mark such as `#0` for each literal and parameter."""
    values: dict[str, object] = {}
    marks, places = count(), count()

    def marked(match: re.Match[str]) -> str:
        kind = match.lastgroup or ""
        if kind == "comment":
            return " "
        mark, found = f"#{next(marks)}", match[kind]
        with suppress(LookupError, TypeError):
            if kind in ("text", "number"):
                values[mark] = int(found) if kind == "number" else found.replace("''", "'")
            elif isinstance(given, Mapping):
                values[mark] = given[found]
            else:
                values[mark] = given[int(found) - 1 if kind == "place" else next(places)]
        return mark

    return " ".join(re.sub('["`]', "", _LITERAL.sub(marked, sql)).split()).rstrip("; "), values


def _statement(table: sa.Table, parts: dict[str, Any], values: dict[str, object]) -> Any:
    def known(pairs: Any) -> Iterator[tuple[sa.Column[Any], object]]:
        """Text can spell a UUID or a date otherwise than the mapped objects do."""
        for name, mark in pairs:
            name, value = name.strip().rpartition(".")[2].lower(), values.get(mark.strip())
            for column in table.columns:
                with suppress(NotImplementedError):
                    if column.name.lower() == name and type(value) is column.type.python_type:
                        yield column, value

    if "rows" in parts:
        names = parts["columns"].split(",") if parts["columns"] else [each.name for each in table.columns]
        rows = (zip(names, row.split(","), strict=False) for row in re.split(r"\), ?\(", parts["rows"]))
        return table.insert().values([dict(known(row)) for row in rows])
    where = parts["where"] or ""
    conditions = re.split(" and ", where, flags=_FLAGS) if where else []
    is_conjunction = not re.search(r"\b(or|between|case)\b|\bnot ?\(", where, _FLAGS)
    fixed = [c == v for c, v in known(each.partition("=")[::2] for each in conditions if is_conjunction)]
    if len(fixed) < len(conditions):
        fixed.append(_UNKNOWN)
    if "set" in parts:
        pairs = [each.partition("=")[::2] for each in parts["set"].split(",")]
        is_relative = all(name.strip() in re.findall(r"\w+", value) for name, value in pairs)
        changes = {table.columns[0]: _UNKNOWN} if is_relative else dict(known(pairs))
        return table.update().where(*fixed).values(changes)
    if "locks" not in parts:
        return table.delete().where(*fixed)
    query = sa.select(table).where(*fixed).limit(1 if parts["limit"] else None)
    return query.with_for_update() if parts["locks"] else query
