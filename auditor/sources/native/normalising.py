"""The cells of any format to valid events. A bad record is left out, with a problem that says why."""

import json
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from auditor.core.errors import Problem
from auditor.core.fields import FIELD_BY_NAME, FIELDS, Field, Kind
from auditor.core.report import Gap
from auditor.core.vocabulary import OP_NAMES
from auditor.events.batch import Batch
from auditor.events.values import from_cell
from auditor.sources import cells as parse
from auditor.sources.cells import KEY_LIST, NOT_TEXT, blank_out, given, rows_where
from auditor.sources.imported import ImportDiagnostics
from auditor.sources.native.faults import Fault, how_to_add, misfit
from auditor.sources.native.layout import Layout
from auditor.sources.native.ops import OpReader
from auditor.sources.native.records import cell_column
from auditor.sources.native.times import is_vague, nanoseconds

_ID = (parse.ids, "text or a number")
_KINDS: dict[Kind, tuple[Callable[[pl.Series], pl.Series], str]] = {
    "name": _ID,
    "text": _ID,
    "integer": (parse.integers, "a whole number that fits in 64 bits"),
    "number": (parse.numbers, "a number"),
    "flag": (parse.flags, "true or false"),
}
_TRUE = ("true", "True", "TRUE", NOT_TEXT + "true")
_FALSE = ("false", "False", "FALSE", NOT_TEXT + "false")
_TIME = "an ISO 8601 time such as 2026-01-31T09:30:00Z, or epoch s, ms, µs or ns, or give --time-format"
_COMMON_NAMES = {"store": OP_NAMES, "absent": ("read", "rebind"), "based_on": ("write", "delete")}
"""Fields that logs often have with another meaning, and the ops on which they can have ours."""
_VAGUE_TIMES = Gap(
    "Times with two readings or no date, as spreadsheets save them, were not used: seq gives the order",
    "To use them, name their form, as in --time-format '%m/%d/%Y %H:%M'",
)


def normalise(cells: pl.DataFrame, layout: Layout, found: ImportDiagnostics | None = None) -> Batch:
    """`cells` has `file`, `line`, and a column for each field that was found: text, or of the field's type.

    `found` is the reader's own tally, whose problems take their place among those found here.
    """
    found = found or ImportDiagnostics()
    records = _Records(with_partitions(cells, layout), layout, found)
    for field in FIELDS:
        records.read(field)
    found.problems += records.problems()
    found.problems.sort(key=lambda problem: (problem.file, problem.line is None, problem.line))
    return found.batch(records.events())


def with_partitions(cells: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    files = cells["file"].rle().struct.field("value")
    partitions = {file: layout.partitions(file) for file in files.to_list() if "=" in file}
    for column in sorted(set[str]().union(*partitions.values())):
        by_file = {file: found.get(column) for file, found in partitions.items()}
        filling = parse.translate(cells["file"], by_file.get, pl.String())
        cells = cells.with_columns(given(cells, column).cast(pl.String).fill_null(filling))
    return cells


class _Records:
    def __init__(self, cells: pl.DataFrame, layout: Layout, found: ImportDiagnostics) -> None:
        self._cells = cells
        self._layout = layout
        self._found = found
        reader = OpReader(cells, layout, found)
        self._columns = {"file": cells["file"], "line": cells["line"]}
        self._ops = self._columns["op"] = reader.read()
        self._faults = reader.faults
        self._codes = self._ops.to_physical().fill_null(len(OP_NAMES)).to_numpy().astype(np.intp)
        self._seen = {op for op, times in zip(OP_NAMES, np.bincount(self._codes), strict=False) if times}

    def events(self) -> pl.DataFrame:
        events = pl.DataFrame(self._columns)
        if not self._faults and not self._ops.has_nulls():
            return events
        return events.filter(self._ops.is_not_null().scatter(list(self._faults), False))

    def problems(self) -> list[Problem]:
        if not self._faults:
            return []
        places = self._cells.select("file", "line")[list(self._faults)].iter_rows()
        return [
            Problem(file, line, *fault)
            for (file, line), fault in zip(places, self._faults.values(), strict=True)
        ]

    def read(self, field: Field) -> None:
        needing = self._seen.intersection(field.required_by)
        if field.column == "op" or not (needing or field.column in self._cells):
            return
        cells = given(self._cells, field.column, keep_empty=field.kind == "value")
        if field.kind == "value":
            cells = self._read_values(cells)
        elif field.kind == "version":
            self._read_versions(cells)
        elif field.kind == "time":
            self._read_times(field, cells)
        elif field.words:
            self._keep(field, cells, parse.words(cells, field.words), "one of " + ", ".join(field.words))
        elif field.column in _COMMON_NAMES:
            self._read_if_ours(field, cells)
        else:
            if field.column == "commutes":
                cells = self._labels(cells)
            elif field.column == "key" and "scan" in self._seen:
                cells = cells.clone().scatter((self._is("scan") & cells.is_null()).arg_true(), "")
            parser, expected = _KINDS[field.kind]
            self._keep(field, cells, parser(cells), expected)
        if needing and cells.has_nulls():
            missing = cells.is_null() & self._is(*needing)
            name = self._layout.path_of(field.column)
            self._refuse(missing, self._ops, lambda op: (f"this {op} has no {name}", how_to_add(field.name)))

    def _is(self, *ops: str) -> pl.Series:
        return pl.Series(np.array([op in ops for op in (*OP_NAMES, None)]).take(self._codes))

    def _read_values(self, cells: pl.Series) -> pl.Series:
        cells = blank_out(cells, cells == "null")
        if "scan" in self._seen:
            cells = self._read_keys_found(cells)
        if "increment" in self._seen:
            drawing = self._is("increment") & cells.is_not_null()
            spelt = cells.filter(drawing)
            drawn = parse.integers(spelt).cast(pl.String)
            if not drawn.equals(spelt):
                cells = cells.clone().scatter(drawing.arg_true(), drawn)
            fault = (
                "the value of this increment is not a whole number",
                "Log the number drawn, without quotes",
            )
            self._refuse(drawing & cells.is_null(), self._ops, lambda _: fault)
        self._columns["value"] = cells
        return cells

    def _read_keys_found(self, cells: pl.Series) -> pl.Series:
        scans = (self._is("scan") & cells.is_not_null()).arg_true()
        odd = scans.filter(~cells.gather(scans).str.contains(KEY_LIST))
        lists = cells.clone().scatter(odd, parse.translate(cells.gather(odd), _key_list, pl.String()))
        fault = (
            "the value of this scan is not a list of keys",
            'Log the keys found, as in ["a", "b"], or none',
        )
        self._refuse(cells.is_not_null() & lists.is_null(), self._ops, lambda _: fault)
        return lists

    def _read_versions(self, cells: pl.Series) -> None:
        numbers = self._columns["version"] = parse.integers(cells)
        if numbers.null_count() > cells.null_count():
            names = self._columns["version_name"] = blank_out(cells, numbers.is_not_null())
            wrong = names.str.starts_with(NOT_TEXT)
            self._refuse(
                wrong,
                names,
                lambda cell: (misfit(self._layout, "version", cell, "text"), "Make it a number or text"),
            )

    def _read_times(self, field: Field, cells: pl.Series) -> None:
        times = nanoseconds(cells, self._layout.time_format)
        has_order = "seq" in self._columns and not self._layout.time_format
        if has_order and times.null_count() > cells.null_count():
            needless = times.is_null() & is_vague(cells) & self._columns["seq"].is_not_null()
            if number := int(needless.sum()):
                self._found.gaps[_VAGUE_TIMES] += number
                cells = blank_out(cells, needless)
        self._keep(field, cells, times, _TIME, "a time with one reading")

    def _read_if_ours(self, field: Field, cells: pl.Series) -> None:
        cells = blank_out(cells, ~self._is(*_COMMON_NAMES[field.column]))
        parser, expected = _KINDS[field.kind]
        parsed = self._columns[field.column] = parser(cells)
        if unread := parsed.null_count() - cells.null_count():
            missing = f"{self._layout.path_of(field.column)} was not read where it is not {expected}"
            fix = f'If it means something else in this log, set {field.name} = "" under [fields]'
            self._found.gaps[Gap(missing, fix)] += unread

    def _labels(self, cells: pl.Series) -> pl.Series:
        """Taken as a label, `false` would hide every conflict."""
        if not cells.drop_nulls().is_in(_TRUE + _FALSE).any():
            return cells
        fault = "commutes is true, which doesn't say with what", "Make it a label such as sum or union"
        self._refuse(cells.is_in(_TRUE), cells, lambda _: fault)
        return blank_out(cells, cells.is_in(_FALSE))

    def _keep(
        self, field: Field, cells: pl.Series, parsed: pl.Series, expected: str, brief: str = ""
    ) -> None:
        self._columns[field.column] = parsed.fill_nan(None) if field.kind == "number" else parsed
        if parsed.null_count() > cells.null_count():
            cause = partial(
                misfit, self._layout, self._layout.path_of(field.column), expected=brief or expected
            )
            wrong = cells.is_not_null() & parsed.is_null()
            self._refuse(wrong, cells, lambda cell: (cause(cell), f"Make it {expected}"))

    def _refuse(self, wrong: pl.Series, cells: pl.Series, describe: Callable[[str], Fault]) -> None:
        """A record that is skipped for its op needn't fit the format."""
        for row, cell in rows_where(wrong & self._ops.is_not_null(), cells) if wrong.any() else ():
            self._faults.setdefault(row, describe(cell))


def _key_list(cell: str) -> str | None:
    """Keys are ids, so the number 7 is the key "7"."""
    found = from_cell(cell)
    if not isinstance(found, list) or any(type(key) not in (str, int, float) for key in found):
        return None
    return json.dumps(cell_column(FIELD_BY_NAME["key"], found).to_list(), ensure_ascii=False)
