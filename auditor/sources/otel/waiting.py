"""Where the pieces of traces wait until all spans are read: in memory while they fit, and then on disk."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import msgspec

from auditor.events.spill_buffer import no_room
from auditor.sources.otel.span_trees import SpanTree

Piece = tuple[str, str | None, int, int, bytes]
"""A trace, the run that it names, when it does, the memory that it needs, and some of its spans."""

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(SpanTree).decode

# The outermost span that names a run does so for its whole trace. Runs and traces go by their first spans.
_BY_RUN = """
WITH placed AS (
    SELECT rowid AS piece, size, min(rowid) OVER whole AS first,
        coalesce(nullif(first_value(run) OVER whole, ''), trace) AS name
    FROM pieces
    WINDOW whole AS (
        PARTITION BY trace ORDER BY named_at, rowid DESC
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )
)
SELECT name, sum(size) OVER run, piece FROM placed WINDOW run AS (PARTITION BY name)
ORDER BY min(first) OVER run, first, piece
"""


def piece_of(tree: SpanTree) -> Piece:
    return tree.trace, tree.run, tree.run_named_at, tree.size, _encode(tree)


class Run(NamedTuple):
    name: str
    size: int
    pieces: list[bytes]
    """Those of a trace are neighbours. A run that is too large has only its first."""

    def trees(self) -> list[SpanTree]:
        trees: list[SpanTree] = []
        for piece in map(_decode, self.pieces):
            if trees and trees[-1].trace == piece.trace:
                trees[-1].add(piece)
            else:
                trees.append(piece)
        return trees


@contextmanager
def scratch_database(most_bytes: int) -> Iterator[sqlite3.Connection]:
    """It gets a file once it outgrows `most_bytes`. The file has no name, so it can't be left behind."""
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            for setting in (f"cache_size = {-(most_bytes >> 10)}", "journal_mode = OFF", "temp_store = FILE"):
                database.execute(f"PRAGMA {setting}")
            yield database
    except sqlite3.OperationalError as error:
        raise no_room(OSError(None, str(error))) from error


class Waiting:
    def __init__(self, database: sqlite3.Connection, largest_run: int) -> None:
        self._database, self._largest_run = database, largest_run
        database.execute("CREATE TABLE pieces (trace, run, named_at, size, tree)")

    def add(self, pieces: Iterable[Piece]) -> None:
        self._database.executemany("INSERT INTO pieces VALUES (?, ?, ?, ?, ?)", pieces)

    def fits(self, run: Run) -> bool:
        return run.size <= self._largest_run

    def runs(self) -> Iterator[Run]:
        for (name, size), rows in groupby(self._database.execute(_BY_RUN), itemgetter(0, 1)):
            run = Run(name, size, [])
            for row in rows:
                run.pieces.extend(
                    self._database.execute("SELECT tree FROM pieces WHERE rowid = ?", row[2:]).fetchone()
                )
                if not self.fits(run):
                    break
            yield run
