"""Holds tables in memory while they fit a budget, and as Parquet on disk once they don't."""

import io
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import IO

import polars as pl

from auditor.columns.arrays import Ints
from auditor.core.errors import AuditorError
from auditor.events.table import NAME

_ROW_BYTES = 64
"""What polars' estimate leaves out: the views of strings, and the names behind codes."""
_GROUP_BYTES = 4 << 20


def size_of(events: pl.DataFrame) -> int:
    return int(events.estimated_size()) + _ROW_BYTES * events.height


def uncoded(events: pl.DataFrame) -> pl.DataFrame:
    """Other columns keep their types, as not every table here is one of events."""
    return events.cast({NAME: pl.String})


def to_parquet(events: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # A row group is encoded whole, which takes several times its size.
    rows = max(1, events.height * _GROUP_BYTES // max(size_of(events), 1))
    uncoded(events).write_parquet(buffer, compression="lz4", statistics=False, row_group_size=rows)
    return buffer.getvalue()


def from_parquet(data: bytes, columns: Collection[str] | None = None) -> pl.DataFrame:
    return pl.read_parquet(data, columns=_among(pl.read_parquet_schema(data), columns))


class SpillBuffer:
    """Tables of events in numbered piles.

    The file on disk has no name, so the system takes it back however the process ends.
    """

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._used = 0
        self._in_memory: defaultdict[int, list[pl.DataFrame]] = defaultdict(list)
        self._on_disk: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._file: IO[bytes] | None = None

    @property
    def spilled(self) -> bool:
        return self._file is not None

    def put(self, pile: int, events: pl.DataFrame) -> None:
        if self.spilled:  # One column of codes would keep every later part's names alive.
            events = uncoded(events)
        self._in_memory[pile].append(events)
        self._used += size_of(events)
        if self._used > self._budget:
            self.spill()

    def deal(self, table: pl.DataFrame, piles: Ints) -> None:
        """Puts each row in its pile."""
        pieces = table.with_columns(pile=piles).partition_by("pile", as_dict=True, include_key=False)
        for (pile,), piece in pieces.items():
            self.put(pile, piece)

    def get(self, pile: int, columns: Collection[str] | None = None) -> Iterator[pl.DataFrame]:
        """The pile's tables, in the order in which they were put. Each is read only when it is asked for."""
        for extent in self._on_disk.get(pile, ()):
            yield from_parquet(self._read(*extent), columns)
        for events in self._in_memory.get(pile, ()):
            yield events if columns is None else events[_among(events.columns, columns)]

    def take(self, pile: int) -> Iterator[pl.DataFrame]:
        yield from self.get(pile)
        self._on_disk.pop(pile, None)
        self._used -= sum(map(size_of, self._in_memory.pop(pile, ())))

    def spill(self) -> None:
        while self._in_memory:
            pile, tables = self._in_memory.popitem()
            self._on_disk[pile].append(self._write(to_parquet(pl.concat(tables, how="diagonal_relaxed"))))
        self._used = 0

    def _write(self, data: bytes) -> tuple[int, int]:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.seek(0, io.SEEK_END)
            written = 0
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            raise no_room(error) from error
        return start, len(data)

    def _read(self, start: int, size: int) -> bytes:
        assert self._file is not None
        self._file.seek(start)
        return self._file.read(size)


def _among(present: Iterable[str], wanted: Collection[str] | None) -> list[str]:
    return [name for name in present if wanted is None or name in wanted]


def no_room(error: OSError) -> AuditorError:
    return AuditorError(
        f"can't write temporary files in {tempfile.tempdir or 'any folder'}: {error.strerror}. "
        "None is left behind. Free some space, or set TMPDIR to a folder on a larger disk"
    )
