"""Whole runs of spans to tables of events."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from auditor.config import Config
from auditor.config.patterns import pattern_regex
from auditor.events.spill_buffer import SpillBuffer, size_of
from auditor.events.table import typed
from auditor.sources.imported import Event, ImportDiagnostics, tabulate
from auditor.sources.otel import gaps
from auditor.sources.otel.lineage import Lineage
from auditor.sources.otel.linking import apply_links
from auditor.sources.otel.runs import run_events
from auditor.sources.otel.span_trees import SpanTree
from auditor.sources.otel.waiting import Run

_COMPARED = (
    *("run", "branch", "op", "store", "key", "value", "version", "version_name"),
    *("ts", "ts_end", "certainty", "visible", "detail"),
)
"""The columns that a mapping is checked by."""


@dataclass
class Tally:
    """What only all runs together can be judged by."""

    unmapped: Counter[str] = field(default_factory=Counter)
    has_discarded: bool = False

    def add(self, other: "Tally") -> None:
        self.unmapped.update(other.unmapped)
        self.has_discarded |= other.has_discarded


def table_of(
    config: Config, shown: set[str], runs: list[Run]
) -> tuple[pl.DataFrame, ImportDiagnostics, Tally]:
    """`shown` is what the spans of the whole export show: see `Note`."""
    diagnostics, tally = ImportDiagnostics(), Tally()
    judges = {name for name, tools in config.otel.mappings().items() if any(it.rivals for it in tools)}
    # `run` says which traces share their keys, unless [keys] speaks of that.
    is_private = config.otel.run is not None and all(it.shared is None for it in config.keys.values())
    batch: list[Event] = []
    for run in runs:
        trees = run.trees()
        run.pieces.clear()
        # The event that is missing may be the release, undoing or second read that made the run legal.
        doubtful = False
        for tree in trees:
            doubtful |= _tell_notes(tree, shown, diagnostics) | apply_links(tree, diagnostics)
            tally.has_discarded |= any(it.outcome == "discarded" for it in tree.branches.values())
            if config.otel.run and tree.calls and not tree.run:
                diagnostics.gaps[gaps.RUN_UNNAMED] += 1
        lineages = [Lineage(tree, diagnostics) for tree in trees]
        for lineage in lineages:
            tally.unmapped.update(lineage.unexplained_tools().values())
        events = run_events(lineages, judges, diagnostics)
        for event in events:
            event.run = run.name
            if doubtful:
                event.certainty = "possible"
            if is_private and event.key is not None:
                event.shared = False
        batch += events
    if config.otel.filtered:
        del diagnostics.gaps[gaps.PARENT_MISSING]
    table = _with_visibility(tabulate(batch), config)
    used = [column for column in table if column.name in _COMPARED or column.count()]
    return typed(pl.DataFrame(used), coded=False), diagnostics, tally


def _tell_notes(tree: SpanTree, shown: set[str], diagnostics: ImportDiagnostics) -> bool:
    """True if events were lost."""
    if tree.others:
        diagnostics.skipped["spans that are neither an agent nor a tool call"] += len(tree.others)
    if tree.copies:
        diagnostics.skipped["spans that were exported twice"] += tree.copies
    lost = False
    for _, note in tree.notes:
        if note.unless_shown in shown or (note.if_shown and note.if_shown not in shown):
            continue
        lost |= note.loses_events
        if note.skipped:
            diagnostics.skipped[note.skipped] += 1
        if note.gap:
            diagnostics.gaps[note.gap] += 1
        if note.problem:
            diagnostics.problems.append(note.problem)
    return lost


def _with_visibility(table: pl.DataFrame, config: Config) -> pl.DataFrame:
    """A tool writes straight to its store, unless [keys] says otherwise."""
    is_declared = keys_matching([name for name, it in config.keys.items() if it.visible])
    is_direct = pl.col("detail").is_not_null() & pl.col("key").is_not_null() & ~is_declared
    return table.with_columns(visible=pl.when(is_direct).then(pl.lit("at-once", table["visible"].dtype)))


def keys_matching(patterns: list[str]) -> pl.Expr:
    key = pl.col("key").cast(pl.String)
    return pl.any_horizontal(False, *(key.str.contains(pattern_regex(pattern)) for pattern in patterns))


class Tables:
    """Each holds whole runs. Past their budget they wait on disk."""

    def __init__(self, budget: int) -> None:
        self._budget, self._buffer = budget, SpillBuffer(budget)
        self._count = self._size = 0

    def add(self, table: pl.DataFrame) -> None:
        self._buffer.put(self._count, table)
        self._count += 1
        self._size += size_of(table)

    def take(self) -> Iterator[pl.DataFrame]:
        for number in range(self._count):
            yield from self._buffer.take(number)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """Only the columns that are compared, with each event's place among all as `row`."""
        rows = 0
        for number in range(self._count):
            for table in self._buffer.get(number, _COMPARED):
                row = pl.int_range(rows, rows + table.height)
                yield table.with_columns(pl.col("store").fill_null(""), row=row)
                rows += table.height

    def regrouped(
        self, by: Sequence[str], wanted: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> Iterator[pl.DataFrame]:
        """What is wanted of each table, in order, with the rows that agree in these columns in one table."""
        piles, count = SpillBuffer(self._budget), self._size // self._budget + 1
        for table in self:
            dealt = wanted(table).with_columns(pile=pl.struct(by).hash() % count)
            for (pile,), piece in dealt.partition_by("pile", as_dict=True, include_key=False).items():
                piles.put(pile, piece)
        for pile in range(count):
            if pieces := list(piles.take(pile)):
                yield pl.concat(pieces)
