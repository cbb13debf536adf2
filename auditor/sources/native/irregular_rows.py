"""The rows of a delimited file that are not one regular line."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from auditor.core.errors import Problem
from auditor.sources import limits
from auditor.sources.imported import ImportDiagnostics
from auditor.sources.native.dialect import Dialect


@dataclass
class Rows:
    lines: pl.DataFrame
    """`index`, `file`, `line` and `text`. Only regular rows remain after `separate`."""
    found: ImportDiagnostics
    data: bytes | None = None
    """The bytes of `lines`, unless some were taken out."""
    others: list[tuple[int, str, int, list[str]]] = field(default_factory=list)
    """The index, file, line and cells of each other row."""

    def separate(self, regular: str, dialect: Dialect, cut: set[tuple[str, int]]) -> pl.DataFrame | None:
        """Returns the lines of a last row that is unfinished. `cut` has the lines that end in no break."""
        texts = self.lines["text"]
        # Joined files repeat their header.
        ignored = texts.str.strip_chars_start(f' \t\r"{dialect.separator}') == ""
        ignored |= texts.str.strip_chars("\ufeff\r") == dialect.header
        keep = (~ignored).to_numpy(writable=True)
        irregular = (~ignored & ~texts.str.contains(regular)).arg_true().to_list()
        lines = self.lines.drop("index").rows() if irregular else []
        held = None
        end = 0
        for start in irregular:
            if start < end:
                continue
            file, line, _ = lines[start]
            feed = _Feed(lines, start)
            try:
                reader = csv.reader(feed, delimiter=dialect.separator, skipinitialspace=dialect.padded)
                cells = next(reader)
            except csv.Error as error:
                self.found.problems.append(
                    Problem(file, line, f"this row can't be read: {error}", "Quote its cells")
                )
            else:
                if not feed.ran_out:
                    self._add(start, file, line, cells, len(dialect.names), lines[feed.end - 1][:2] in cut)
                elif feed.end == len(lines) and feed.size < limits.MAX_LINE_BYTES:
                    held = self.lines.drop("index")[start:]
                else:
                    self.found.problems.append(open_quote(file, line))
            end = feed.end
            keep[start:end] = False
        if not keep.all():
            self.lines, self.data = self.lines.filter(keep), None
        return held

    def _add(self, index: int, file: str, line: int, cells: list[str], width: int, is_cut: bool) -> None:
        if any(cell.strip() for cell in cells[width:]):
            cause = f"this row has {len(cells)} cells, and the header has {width}"
            self.found.problems.append(Problem(file, line, cause, "Quote each cell that holds the separator"))
        elif len(cells) < width and is_cut:
            self.found.problems.append(
                Problem(file, line, "this row is cut off", "Export it again, or delete it")
            )
        else:
            self.others.append((index, file, line, cells + [""] * (width - len(cells))))


class _Feed:
    """Gives the reader as many lines of one file as it asks for."""

    def __init__(self, lines: list[tuple[str, int, str]], start: int) -> None:
        self._lines = lines
        self._file = lines[start][0]
        self.end = start
        self.size = 0
        self.ran_out = False

    def __iter__(self) -> Iterator[str]:
        while self.end < len(self._lines) and self._lines[self.end][0] == self._file:
            text = self._lines[self.end][2]
            self.end += 1
            self.size += len(text) + 1
            yield text + "\n"
        self.ran_out = True


def open_quote(file: str, line: int) -> Problem:
    cause = "a quote opens in this row and never closes, so the rest of the file was not read"
    return Problem(file, line, cause, "Close it, and double each quote inside a cell")
