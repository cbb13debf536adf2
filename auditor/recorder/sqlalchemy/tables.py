"""The tables that the program has declared, and the keys of their rows."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.orm.mapper import _all_registries

Mapper = orm.Mapper[Any]
Row = dict[str, object]
"""By column name."""


class Keys(NamedTuple):
    """How a table's rows are named."""

    prefix: str
    columns: tuple[str, ...]

    def identity_in(self, row: Row) -> tuple[object, ...] | None:
        return tuple(row[name] for name in self.columns) if row.keys() >= set(self.columns) else None

    def key(self, identity: Iterable[object]) -> str:
        return self.prefix + "/".join(str(part).replace("%", "%25").replace("/", "%2F") for part in identity)


@lru_cache(maxsize=1024)
def keys_of(source: Mapper | sa.Table) -> Keys:
    """A row has one key, whether it is reached by its class or by any of its tables."""
    if isinstance(source, orm.Mapper):
        base = source.base_mapper.local_table
        return Keys(f"{getattr(base, 'fullname', base.description)}/", _names(source.primary_key))
    mappers = (each for registry in _all_registries() for each in registry.mappers)
    if mapper := next((each for each in mappers if each.local_table is source and not each.single), None):
        keys = keys_of(mapper)
        return keys._replace(columns=_names(source.primary_key)) if mapper.inherits else keys
    # The table of a many-to-many relationship often declares no primary key.
    links = [column for column in source.columns if column.foreign_keys]
    return Keys(f"{source.fullname}/", _names([*source.primary_key] or links or source.columns))


def table_named(name: str) -> sa.Table | None:
    """None unless the metadata of the mapped classes give it one meaning."""
    tables = {
        keys_of(table): table
        for registry in _all_registries()
        if (table := registry.metadata.tables.get(name, registry.metadata.tables.get(name.lower())))
        is not None
    }
    return next(iter(tables.values())) if len(tables) == 1 else None


def is_catalog(name: str) -> bool:
    return (
        name.lower().startswith(("pg_", "sqlite_", "information_schema.", "sys.")) or name.lower() == "dual"
    )


def _names(columns: Iterable[Any]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)
