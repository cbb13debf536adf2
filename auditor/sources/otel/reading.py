"""Spans to batches of events. All files are read together, since a trace may be spread over them.

Each chunk of an export becomes pieces of traces, which wait until all are read. Whole runs then become
tables of events, which wait until the mapping has been checked against all of them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import polars as pl

from auditor.config import Config
from auditor.config.otel import OtelConfig
from auditor.core.errors import Problem
from auditor.events.batch import Batch
from auditor.sources.imported import ImportDiagnostics
from auditor.sources.otel import gaps, linking, matching
from auditor.sources.otel.exports import CHUNKS_FOR_A_PROCESS, Chunk, chunks_of
from auditor.sources.otel.room import BASE_BYTES, Room
from auditor.sources.otel.span_trees import SpanTreeBuilder
from auditor.sources.otel.spans import Span
from auditor.sources.otel.tables import Tables, Tally, table_of
from auditor.sources.otel.waiting import Piece, Run, Waiting, piece_of, scratch_database
from auditor.sources.processes import Processes
from auditor.sources.shortage import more_than_the_limit, raise_the_limit
from auditor.sources.source import Input

_CHUNK_SPANS = 1000
_GROUP_BYTES = 24 << 20
"""Of the memory that runs need, for those that share a table."""


@dataclass
class _Mapped:
    """What some spans gave."""

    pieces: list[Piece] = field(default_factory=list)
    diagnostics: ImportDiagnostics = field(default_factory=ImportDiagnostics)
    shown: set[str] = field(default_factory=set)
    capture_hints: dict[str, str | None] = field(default_factory=dict)
    has_links: bool = False


def read_spans(files: list[Input], config: Config) -> Iterator[Batch]:
    room = Room(config)
    with Processes(room.workers) as processes:
        mapped = processes.map(
            partial(_map_chunk, config.otel),
            chunks_of(files, room.document),
            each=CHUNKS_FOR_A_PROCESS,
            is_large=lambda chunk: chunk.size > room.text,
        )
        yield from _batches(mapped, config, room, processes)


def span_batches(spans: Iterator[Span], config: Config) -> Iterator[Batch]:
    """The events of spans from anywhere, by the mapping under `[otel]`."""
    room = Room(config)
    with Processes(room.workers) as processes:
        chunks = iter(lambda: list(islice(spans, _CHUNK_SPANS)), [])
        mapped = (_map_spans(config.otel, chunk, ImportDiagnostics()) for chunk in chunks)
        yield from _batches(mapped, config, room, processes)


def _map_chunk(config: OtelConfig, chunk: Chunk) -> _Mapped:
    diagnostics = ImportDiagnostics()
    return _map_spans(config, chunk.spans(diagnostics), diagnostics)


def _map_spans(config: OtelConfig, spans: Iterable[Span], diagnostics: ImportDiagnostics) -> _Mapped:
    builder = SpanTreeBuilder(config)
    for span in spans:
        builder.add(span)
    trees = builder.trees.values()
    pieces = list(map(piece_of, trees))
    return _Mapped(pieces, diagnostics, builder.shown(), builder.capture_hints, linking.has_links(trees))


def _batches(chunks: Iterator[_Mapped], config: Config, room: Room, processes: Processes) -> Iterator[Batch]:
    shown: set[str] = set()
    hints: dict[str, str | None] = {}
    has_links, tally, tables = False, Tally(), Tables(room.waiting)
    refused: list[Problem] = []
    with scratch_database(room.waiting) as database:
        waiting = Waiting(database, room.run)
        for chunk in chunks:
            waiting.add(chunk.pieces)
            shown |= chunk.shown
            hints = chunk.capture_hints | hints
            has_links |= chunk.has_links
            if chunk.diagnostics != ImportDiagnostics():
                yield chunk.diagnostics.batch()
        if has_links:
            linking.link_traces(waiting, database)
        for table, diagnostics, more in processes.map(
            partial(table_of, config, shown),
            _groups(waiting, config, refused),
            each=2,
            is_large=lambda runs: sum(run.size for run in runs) > room.task,
        ):
            tables.add(table)
            tally.add(more)
            yield diagnostics.batch()
    processes.close()

    diagnostics = ImportDiagnostics(problems=refused)
    _check_settings(tally, hints, config, diagnostics)
    doubted: list[str] = []
    for tools, gap in matching.mismatches(tables, config) if config.otel.tools else ():
        doubted += tools
        diagnostics.gaps[gap] = 0
    certainty = pl.when(pl.col("detail").is_in(doubted)).then(pl.lit("possible")).otherwise("certainty")
    for table in tables.take():
        yield Batch(
            table.with_columns(certainty.cast(table["certainty"].dtype).alias("certainty")).drop("detail")
        )
    yield diagnostics.batch()


def _groups(waiting: Waiting, config: Config, refused: list[Problem]) -> Iterator[list[Run]]:
    group: list[Run] = []
    size = 0
    for run in waiting.runs():
        if not waiting.fits(run):
            cause = f"run {run.name!r} was not audited: its spans need {more_than_the_limit(config)}"
            refused.append(
                Problem(run.trees()[0].file, None, cause, raise_the_limit(2 * run.size, BASE_BYTES))
            )
            continue
        group.append(run)
        if (size := size + run.size) >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _check_settings(
    tally: Tally, hints: dict[str, str | None], config: Config, diagnostics: ImportDiagnostics
) -> None:
    if config.otel.discarded and not tally.has_discarded:
        diagnostics.gaps[gaps.NONE_DISCARDED] = 0
    if calls := tally.unmapped.total():
        diagnostics.skipped["calls of tools with no mapping"] = calls
        wanted = {hints[tool] for tool in tally.unmapped}
        diagnostics.gaps[gaps.unmapped(tally.unmapped, wanted.pop() if len(wanted) == 1 else None)] = calls
