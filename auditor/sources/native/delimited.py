"""CSV and TSV.

polars reads the lines that are whole, regular rows. Python's own reader takes the rest: rows with line breaks
or stray quotes, and rows of the wrong length. That way every row keeps its line.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import polars as pl

from auditor.config import Config
from auditor.core.errors import Problem
from auditor.core.fields import Field, fold
from auditor.events.batch import Batch
from auditor.sources import limits
from auditor.sources.cells import blank_out, translate
from auditor.sources.imported import ImportDiagnostics
from auditor.sources.inputs import UnreadableError
from auditor.sources.native.chunks import Chunk, Segment, blocks, chunks, joined, line_segments
from auditor.sources.native.dialect import Dialect, find_header, repeated_field
from auditor.sources.native.irregular_rows import Rows, open_quote
from auditor.sources.native.layout import suggest_events
from auditor.sources.native.normalising import normalise
from auditor.sources.native.tables import leads_to, table_cells
from auditor.sources.source import Input
from auditor.sources.workers import map_on_threads

_ABSENT = ["\\N", "NULL", "null", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None"]
_ANSWERS = dict.fromkeys(("yes", "y", "t"), "true") | dict.fromkeys(("no", "n", "f"), "false")


def is_delimited(file: Input) -> bool:
    if file.suffix in (".csv", ".tsv"):
        return True
    return file.suffix in ("", ".txt", ".log", ".tab", ".psv") and find_header(file, Config()) is not None


def holds_events(file: Input, config: Config) -> bool:
    text = file.head.decode(errors="replace")
    first_names = re.split(r'[",;|\t\r]', text.lstrip().partition("\n")[0])
    return suggest_events(first_names, config) or find_header(file, config) is not None


def read_delimited(files: list[Input], config: Config) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
    headers = ((file, *_header(file, config)) for file in files)
    for dialect, group in groupby(headers, lambda header: header[2]):
        if isinstance(dialect, Problem):
            yield Batch(problems=[dialect])
        else:
            reader = _Reader(dialect)
            segments = (segment for file, line, _ in group for segment in _below(line, line_segments(file)))
            yield from map_on_threads(
                reader.events, reader.tables(chunks(segments)), limits.most_threads(config)
            )


def _header(file: Input, config: Config) -> tuple[int, Dialect | Problem]:
    found = find_header(file, config)
    file.forget_head()
    if found is None:
        try:
            next(blocks(file), None)
        except UnreadableError as error:
            return 1, error.problem
        fix = "Start the file with a row of field names, and map other names for those two under [fields]"
        return 1, Problem(file.name, 1, "there is no header that names both op and branch", fix)
    line, dialect = found
    if len(dialect.names) > limits.MAX_COLUMNS:
        cause = f"there are over {limits.MAX_COLUMNS} columns"
        return line, Problem(file.name, line, cause, "Export only the fields of the trace format")
    if name := repeated_field(dialect):
        return line, Problem(file.name, line, f"two columns are named {name}", "Rename or remove one")
    return found


def _below(header: int, segments: Iterable[Segment | Problem]) -> Iterator[Segment | Problem]:
    for segment in segments:
        if isinstance(segment, Segment) and (above := header - int(segment.lines[0]) + 1) > 0:
            segment = replace(
                segment, lines=segment.lines[above:], pieces=segment.data.split(b"\n", above)[-1:]
            )
        yield segment


class _Reader:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        paths = [path for _, path in dialect.layout.paths]
        self._wanted = {
            place: name
            for place, name in enumerate(dialect.names)
            if any(leads_to(name, path) for path in paths)
        }
        separator = f"\\x{ord(dialect.separator):02x}"
        cell = f'(?:"(?:[^"]|"")*"|[^"\\r{separator}]*)'
        self._regular = f"^{cell}(?:{separator}{cell}){{{len(dialect.names) - 1}}}$"

    def tables(self, chunks: Iterable[Chunk]) -> Iterator[Rows]:
        """Sort the lines into regular ones and others, in turn: a row may go on in the next chunk."""
        held = None
        for chunk in chunks:
            lines, data = chunk.read(keep_blank=True)
            if held is not None:
                lines = pl.concat([held, lines])
            rows = Rows(lines.with_row_index(), chunk.found, data if held is None else None)
            cut = {
                (segment.file, int(line))
                for segment in chunk.segments
                if segment.unfinished
                for line in segment.lines
            }
            held = rows.separate(self._regular, self._dialect, cut)
            yield rows
        if held is not None:
            yield Rows(
                held.clear().with_row_index(), ImportDiagnostics(problems=[open_quote(*held.row(0)[:2])])
            )

    def events(self, rows: Rows) -> Batch:
        tables = [self._regular_table(rows.lines, rows.data)]
        if rows.others:
            columns = {
                name: [cells[place] for *_, cells in rows.others] for place, name in self._wanted.items()
            }
            places = pl.DataFrame(
                [row[:3] for row in rows.others], rows.lines.drop("text").schema, orient="row"
            )
            tables.append(self._cells(places, pl.DataFrame(columns, dict.fromkeys(columns, pl.String))))
        cells = pl.concat(tables, how="diagonal")
        return normalise(cells.sort("index") if rows.others else cells, self._dialect.layout, rows.found)

    def _regular_table(self, lines: pl.DataFrame, data: bytes | None) -> pl.DataFrame:
        if lines.is_empty():
            return lines.drop("text")
        table = pl.read_csv(
            data or joined(lines["text"]),
            has_header=False,
            separator=self._dialect.separator,
            skip_lines=1,
            schema={str(place): pl.String for place in range(len(self._dialect.names))},
            columns=list(self._wanted),
        )
        return self._cells(
            lines.drop("text"), table.rename({str(at): name for at, name in self._wanted.items()})
        )

    def _cells(self, places: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
        if self._dialect.padded:
            table = table.select(pl.all().str.strip_chars(" "))
        table = pl.DataFrame([blank_out(column, column == "") for column in table])
        # A writer that spells an absent field as NULL leaves no cell empty. Elsewhere NULL is just text.
        full = table.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
        fields = {field.column: field for field, _ in self._dialect.layout.paths}
        found = table_cells(table, self._dialect.layout)
        cells = places.with_columns(self._respelt(cells, fields[cells.name], full) for cells in found)
        return self._with_empty_prefixes(cells) if {"op", "key"} <= set(cells.columns) else cells

    def _with_empty_prefixes(self, cells: pl.DataFrame) -> pl.DataFrame:
        """A scan's empty cell may be a prefix that every key has, or a key that wasn't logged."""
        scans = [theirs for theirs, ours in (("scan", "scan"), *self._dialect.layout.ops) if ours == "scan"]
        keyless = cells["op"].filter(cells["key"].is_null()).unique().drop_nulls()
        if not (spellings := [op for op in keyless if fold(op) in scans]):
            return cells
        is_empty = pl.col("key").is_null() & pl.col("op").is_in(spellings)
        given = {name: pl.col(name) if name in cells else pl.lit(None) for name in ("value", "certainty")}
        is_doubtful = is_empty & given["value"].is_null()
        return cells.with_columns(
            key=pl.when(is_empty).then(pl.lit("")).otherwise("key"),
            certainty=pl.when(is_doubtful).then(pl.lit("possible")).otherwise(given["certainty"]),
        )

    def _respelt(self, cells: pl.Series, field: Field, full: pl.Series) -> pl.Series:
        if field.kind in ("integer", "number", "flag", "time"):
            cells = blank_out(cells, cells.is_in(_ABSENT))
        elif field.column not in ("run", "branch", "op") and full.any():
            cells = blank_out(cells, full & cells.is_in(_ABSENT))
        if field.kind == "flag":
            return translate(cells, lambda cell: _ANSWERS.get(fold(cell), fold(cell)), pl.String())
        if field.kind in ("integer", "version") and self._dialect.separator != ",":
            return cells.str.replace(r"^(-?\d+),0{1,2}$", "$1")
        if field.kind in ("number", "time") and self._dialect.separator != ",":
            return cells.str.replace(r"^(-?\d+),(\d+)$", "$1.$2")
        return cells
