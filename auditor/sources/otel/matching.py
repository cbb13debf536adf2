"""Checks a mapping against the data. One whose reads and writes never meet proves nothing, either way."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import polars as pl

from auditor.config import Config
from auditor.config.otel import Tool
from auditor.core.report import Gap
from auditor.core.wording import listing
from auditor.events.values import canonical
from auditor.sources.otel.tables import Tables, keys_matching

_RECORD = ("store", "key")
_POOL = (*_RECORD, "pool")
_WRITES = ["write", "delete"]
_READS_COMPARED = 2000
_tool, _op = pl.col("detail"), pl.col("op")
_is_read, _is_write, _has_value = _op == "read", _op.is_in(_WRITES), pl.col("value").is_not_null()


def mismatches(tables: Tables, config: Config) -> Iterator[tuple[list[str], Gap]]:
    """The tools whose mappings don't fit, and why. An event's `detail` is its mapping's name."""
    mapped = config.otel.mappings()
    uses = {
        use
        for table in tables
        for use in table.filter(_is_read | _is_write).select(_tool, _is_read, _has_value).unique().rows()
    }
    readers = {tool for tool, is_read, _ in uses if is_read and tool in mapped}
    writers = {tool for tool, is_read, _ in uses if not is_read and tool in mapped}
    yield from _keys_apart(tables, readers, writers, mapped)
    if any(has_value and not is_read for _, is_read, has_value in uses):
        valued = {tool for tool in readers if (tool, True, True) in uses}
        if strangers := _never_agreeing(tables, valued):
            yield from _values_apart(tables, sorted(strangers), mapped, config)


def _accesses(by: tuple[str, ...], table: pl.DataFrame) -> pl.DataFrame:
    return (
        table.filter(_is_read | _is_write).drop_nulls(by).unique([*by, _op, _tool, _has_value.alias("has")])
    )


def _paths(mapped: dict[str, tuple[Tool, ...]], tools: list[str], field: str, ops: list[str]) -> str:
    templates = [(name, getattr(it, field)) for name in tools for it in mapped[name] if it.op in ops]
    return listing([f"{text} of {name}" for name, text in templates if text])


def _keys_apart(
    tables: Tables, reading: set[str], writing: set[str], mapped: dict[str, tuple[Tool, ...]]
) -> Iterator[tuple[list[str], Gap]]:
    """In a store where no key is both read and written, or between two tools that are named for one thing."""
    met: set[str] = set()
    working: set[str] = set()
    # Most tools meet within a table, and then nothing need be regrouped.
    for table in chain(tables, tables.regrouped(_RECORD, partial(_accesses, _RECORD))):
        reads, writes = table.filter(_is_read), table.filter(_is_write)
        meeting = reads.join(writes, _RECORD, "semi")
        met.update(meeting["detail"].unique(), writes.join(reads, _RECORD, "semi")["detail"].unique())
        working.update(meeting["store"].unique(), table.filter(_op == "scan")["store"].unique())
        if met >= reading or met >= writing:
            return

    def lonely(side: pl.Expr) -> list[tuple[str, str]]:
        is_lonely = side & _tool.is_in(list(mapped.keys() - met))
        users = (table.filter(is_lonely).select("store", _tool).unique().rows() for table in tables)
        return sorted(set(chain.from_iterable(users)))

    def store_setting(tool: str) -> str | None:
        return mapped[tool][0].store

    lonely_writers = lonely(_is_write)
    pairs = [
        (reader, writer)
        for store, reader in lonely(_is_read)
        for other, writer in lonely_writers
        # Only a mapping that names two stores means them to be apart.
        if (store == other or store_setting(reader) == store_setting(writer))
        and (store not in working or _subject(reader) == _subject(writer) != "")
    ]
    if pairs:
        readers, writers = (sorted(set(side)) for side in zip(*pairs, strict=True))
        yield (
            readers + writers,
            Gap(
                f"No key that {listing(readers)} read is one that {listing(writers)} wrote",
                f"Look at `key`: {_paths(mapped, readers, 'key', ['read'])}, against "
                f"{_paths(mapped, writers, 'key', _WRITES)}. If these tools do use different records, give "
                "each its own `store`",
                inconclusive=True,
            ),
        )


def _subject(tool: str) -> str:
    return "".join(re.findall("[A-Za-z][a-z]*", tool)[1:]).lower()


def _never_agreeing(tables: Tables, readers: set[str]) -> set[str]:
    """Those that never return the value or the version of a write."""
    ways = [(*_RECORD, same) for same in ("value", "version", "version_name")]
    within = ((by, table) for table in tables for by in ways)
    across = ((by, table) for by in ways for table in tables.regrouped(by, partial(_accesses, by)))
    for by, table in chain(within, across) if readers else ():
        reads = table.filter(_is_read, _has_value)
        readers = readers.difference(reads.join(table.filter(_is_write), by, "semi")["detail"].unique())
        if not readers:
            break
    return readers


def _timed(readers: list[str], config: Config, table: pl.DataFrame) -> pl.DataFrame:
    """These tools' reads, and the writes with when and where they show."""
    shared = keys_matching([name for name, it in config.keys.items() if it.shared])
    # Until it commits, others may not see a branch's write. In a run that undoes anything, they may never.
    committed = pl.col("ts").filter(_op == "commit").max().over("run", "branch")
    undoes = _op.is_in(["rollback", "compensate", "diverge"]).any().over("run")
    is_seen = (pl.col("visible") == "at-once") & committed.is_not_null()
    return table.with_columns(
        pool=pl.when(shared).then(pl.lit("")).otherwise("run"),
        seen_from=pl.when(is_seen).then("ts_end").otherwise(committed),
        is_sure=~undoes & pl.col("certainty").is_null(),
    ).filter(_is_write | (_is_read & _has_value & _tool.is_in(readers)))


def _reads_after_writes(table: pl.DataFrame) -> pl.DataFrame:
    after = (
        table.filter(_is_read)
        .drop("seen_from", "is_sure")
        .sort("ts_end")
        .join_asof(
            table.filter(_is_write).sort("ts", "row").with_columns(pl.col("ts") + 1),
            left_on="ts_end",
            right_on="ts",
            by=_POOL,
            suffix="_written",
            check_sortedness=False,
        )
    )
    is_own = (pl.col("run") == pl.col("run_written")) & (pl.col("branch") == pl.col("branch_written"))
    shows = pl.when(is_own).then("ts_end_written").otherwise("seen_from")
    return after.drop_nulls("value_written").with_columns(
        must_see=pl.col("is_sure") & (shows <= pl.col("ts"))
    )


def _values_apart(
    tables: Tables, readers: list[str], mapped: dict[str, tuple[Tool, ...]], config: Config
) -> Iterator[tuple[list[str], Gap]]:
    """A tool that reads after a write, and never returns anything that was written."""
    samples: dict[str, pl.DataFrame] = {}
    must_see: set[str] = set()
    follows: set[tuple[str, str]] = set()
    for after in map(_reads_after_writes, tables.regrouped(_POOL, partial(_timed, readers, config))):
        must_see.update(after.filter("must_see")["detail"].unique())
        follows.update(after.select("detail", "detail_written").unique().rows())
        for (reader,), group in after.partition_by("detail", as_dict=True).items():
            both = pl.concat([samples.get(reader, group.clear()), group])
            samples[reader] = both.bottom_k(_READS_COMPARED, by=["ts_end", "row"])
    for reader, sample in sorted(samples.items()):
        seen, written = ([canonical(cell) for cell in sample[side]] for side in ("value", "value_written"))
        if set(seen).isdisjoint(written) and (
            reader in must_see or set(map(_shape, seen)).isdisjoint(map(_shape, written))
        ):
            writers = sorted(tool for other, tool in follows if other == reader and tool in mapped)
            yield (
                [reader, *writers],
                Gap(
                    f"{reader} never returns a value that was written, though it reads after writes",
                    f"Look at `value`: {_paths(mapped, [reader], 'value', ['read'])}, against "
                    f"{_paths(mapped, writers, 'value', _WRITES) or 'auditor.value'}. If they are right, its "
                    "reads are all out of date: map a `version` to prove it",
                    inconclusive=True,
                ),
            )


def _shape(cell: str) -> str:
    return cell[0] if cell[:1] in ("{", "[") else ""
