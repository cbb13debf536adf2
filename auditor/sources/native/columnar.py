"""Parquet and Arrow IPC files."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import IO, Any

import numpy as np
import polars as pl

from auditor.config import Config
from auditor.config.memory import NoRoomError, require_memory, usable_memory
from auditor.core.errors import Problem
from auditor.events.batch import Batch
from auditor.events.table import NAME
from auditor.sources import limits
from auditor.sources.inputs import Spool, UnreadableError, too_expansive
from auditor.sources.native import arrow_sizes
from auditor.sources.native.layout import Layout, layout_for, literal
from auditor.sources.native.normalising import normalise
from auditor.sources.native.panics import unprinted_panics
from auditor.sources.native.tables import leads_to, table_cells
from auditor.sources.source import Input
from auditor.sources.workers import map_on_threads

BATCH_ROWS = 250_000
_BATCH_BYTES = 64 << 20
_CELL_BYTES = 16
_ROW_BYTES, _FEWEST_ROWS = 1500, 10_000
"""Of the memory limit, for each row of a batch that is under way."""
_ARROW_STREAM = b"\xff\xff\xff\xff"
_PLACE = ["\0file", "\0line"]
"""Names that no field can have."""

Choice = Callable[[list[str]], list[str]]
"""Which of a file's columns to read."""


class _TooLargeError(Exception):
    pass


def is_parquet(file: Input) -> bool:
    return file.head.startswith(b"PAR1")


def is_arrow(file: Input) -> bool:
    return file.head.startswith((arrow_sizes.MAGIC, _ARROW_STREAM))


def read(format_name: str, files: list[Input], config: Config) -> Iterator[Batch]:
    choose = partial(wanted, config=config)
    found = (table for file in files for table in tables(file, choose, format_name, config))
    return read_tables(found, config)


def _most_rows(config: Config) -> int:
    under_way = limits.most_threads(config) + 2
    return min(BATCH_ROWS, max(usable_memory(config) // (under_way * _ROW_BYTES), _FEWEST_ROWS))


def placed(table: pl.DataFrame, file: str, first_row: int) -> pl.DataFrame:
    """A slice of a file, as `read_tables` takes it."""
    lines = pl.int_range(first_row, first_row + table.height, dtype=pl.UInt32, eager=True)
    files = pl.Series([file], dtype=NAME).new_from_index(0, table.height)
    return pl.DataFrame([*table.get_columns(), files.alias(_PLACE[0]), lines.alias(_PLACE[1])])


def as_dicts(table: pl.DataFrame | Problem, most: int) -> list[dict[str, Any]]:
    return [] if isinstance(table, Problem) else table.head(most).drop(_PLACE).to_dicts()


def read_tables(tables: Iterable[pl.DataFrame | Problem], config: Config) -> Iterator[Batch]:
    def events(table: pl.DataFrame | Problem) -> Batch:
        if isinstance(table, Problem):
            return Batch(problems=[table])
        layout = _layout(table.columns, config)
        places = table[_PLACE].rename(dict(zip(_PLACE, ("file", "line"), strict=True)))
        return normalise(places.with_columns(table_cells(table, layout)), layout)

    return map_on_threads(events, _gathered(tables, _most_rows(config)), limits.most_threads(config))


def _gathered(tables: Iterable[pl.DataFrame | Problem], most_rows: int) -> Iterator[pl.DataFrame | Problem]:
    """Join small tables that have the same columns, so that small files cost little more than a large one."""
    for _, alike in groupby(tables, lambda table: table.schema if isinstance(table, pl.DataFrame) else None):
        held: list[pl.DataFrame] = []
        rows = size = 0
        for table in alike:
            if isinstance(table, Problem):
                yield table
                continue
            held.append(table)
            rows, size = rows + table.height, size + int(table.estimated_size())
            if rows >= most_rows // 2 or size >= _BATCH_BYTES // 2:
                yield pl.concat(held, rechunk=len(held) > 1)
                held, rows, size = [], 0, 0
        if rows:
            yield pl.concat(held, rechunk=True)


def _layout(columns: list[str], config: Config) -> Layout:
    return layout_for(config, lambda path: any(leads_to(column, path) for column in columns))


def wanted(columns: list[str], config: Config) -> list[str]:
    """The columns that hold fields, or one column if none does, so that the rows still count."""
    paths = [path for _, path in _layout(columns, config).paths]
    return [column for column in columns if any(leads_to(column, path) for path in paths)] or columns[:1]


def tables(file: Input, choose: Choice, format_name: str, config: Config) -> Iterator[pl.DataFrame | Problem]:
    """A file is measured by what it says of itself before it is decoded, and again as it is."""
    import pyarrow as pa

    slices = _parquet_slices if format_name == "parquet" else _arrow_slices
    row = 1
    try:
        with file.open() as stream, stream if stream.seekable() else Spool(stream).open() as seekable:
            room = limits.most_decompressed(seekable.seek(0, io.SEEK_END))
            for table in slices(seekable, choose, room, config):
                if (room := room - int(table.estimated_size())) < 0:
                    raise _TooLargeError
                yield placed(table, file.name, row)
                row += table.height
    except _TooLargeError:
        yield too_expansive(file.name).problem
    except NoRoomError as error:
        raise NoRoomError(f"{file.name}: {error}") from None
    except UnreadableError as error:
        yield error.problem
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        MemoryError,  # The sizes that are sound have been checked.
        struct.error,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ):
        # The library's own message may quote a cell.
        cause = f"the file is cut off, damaged or not {format_name.title()}"
        yield Problem(file.name, row if row > 1 else None, cause, "Export it again")


def _parquet_slices(stream: IO[bytes], choose: Choice, room: int, config: Config) -> Iterator[pl.DataFrame]:
    """pyarrow tells the sizes. polars decodes four times as fast, and doesn't copy a text that repeats."""
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(stream)
    columns = choose(metadata.schema.to_arrow_schema().names)
    leaves = enumerate(map(metadata.schema.column, range(metadata.num_columns)))
    prefixes = tuple(f"{column}." for column in columns)
    # Only for lists, since pyarrow aborts the process when asked about some damaged columns.
    lists = [at for at, leaf in leaves if leaf.max_repetition_level and f"{leaf.path}.".startswith(prefixes)]
    groups = []
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        # A list of a billion zeros takes a few bytes.
        listed = sum(max(group.column(leaf).num_values - group.num_rows, 0) for leaf in lists)
        groups.append((group.num_rows, group.total_byte_size + _CELL_BYTES * listed))
    if sum(size for _, size in groups) > room:
        raise _TooLargeError
    start = 0
    for rows in _batch_rows(groups, _most_rows(config)):
        stream.seek(0)
        scan = pl.scan_parquet(stream, glob=False, hive_partitioning=False)
        scan = scan.select(pl.col(f"^{literal(column)}$") for column in columns).slice(start, rows)
        with unprinted_panics():
            table = scan.collect()
        if table.height != rows:
            raise ValueError("rows are missing")
        yield table
        start += rows


def _batch_rows(groups: list[tuple[int, int]], most_rows: int) -> Iterator[int]:
    """Joins small row groups and cuts large ones, given the rows and bytes of each."""
    held, share = 0, 0.0
    for rows, size in groups:
        held, share = held + rows, share + max(rows / most_rows, size / _BATCH_BYTES)
        if share >= 0.8 and held > 0:
            step = -(-held // max(round(share), 1))
            yield from (min(step, held - start) for start in range(0, held, step))
            held, share = 0, 0.0
    if held > 0:
        yield held


def _arrow_slices(stream: IO[bytes], choose: Choice, room: int, config: Config) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    sizes = arrow_sizes.batch_sizes(stream, stream.seek(0, io.SEEK_END))
    if sum(sizes) > room:
        raise _TooLargeError
    require_memory(max(sizes, default=0), config, "its record batches", "or write smaller ones")
    stream.seek(0)
    is_file = stream.read(len(arrow_sizes.MAGIC)) == arrow_sizes.MAGIC
    stream.seek(0)
    reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
    names, rows = reader.schema.names, _most_rows(config)
    columns = list(map(names.index, dict.fromkeys(choose(names))))  # Of two with one name, the first counts.
    for whole in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        whole = whole.select(columns)
        whole.validate(full=True)  # polars trusts offsets and text that come from Arrow.
        # Copied, and handed over column by column, or any one that is kept would keep the whole batch.
        whole = whole.copy_to(pa.default_cpu_memory_manager())
        _clear_nulls(whole.columns)
        for start in range(0, whole.num_rows, rows):
            batch = whole.slice(start, rows)
            yield pl.DataFrame(list(map(pl.Series, batch.schema.names, batch.columns)))


def _clear_nulls(arrays: Iterable[Any]) -> None:
    """The view under a null may hold anything, and polars would follow it out of bounds."""
    import pyarrow as pa

    for array in arrays:
        if array.type in (pa.string_view(), pa.binary_view()) and array.null_count:
            views = np.frombuffer(array.buffers()[1], "V16", len(array), 16 * array.offset)
            views[np.asarray(array.is_null())] = bytes(16)
        elif pa.types.is_struct(array.type):
            _clear_nulls(map(array.field, range(array.type.num_fields)))
        else:
            _clear_nulls(
                getattr(array, part) for part in ("values", "dictionary", "storage") if hasattr(array, part)
            )
