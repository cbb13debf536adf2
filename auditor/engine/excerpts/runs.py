"""What whole runs say of their events, derived from a few integer columns by the ordinary facts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.agents.coverage import holes, unsettled_writers, were_kept
from auditor.agents.effects import landings
from auditor.agents.facts import AgentFacts
from auditor.agents.retries import next_spawns
from auditor.agents.rules.barrier import late_divergences, piecemeal_commits, selections_after
from auditor.agents.steps import Steps
from auditor.columns.arrays import (
    NEVER,
    Ints,
    Mask,
    Rows,
    changes,
    greatest,
    joined_pairs,
    marked,
    pick,
    sort_order,
    where,
)
from auditor.columns.frames import integers
from auditor.config import Config
from auditor.core.allocator import release_memory
from auditor.core.report import Gap
from auditor.core.vocabulary import Op
from auditor.events.census import RunningNumbers
from auditor.events.table import OP, conform
from auditor.facts.attempts import ID_FIELDS
from auditor.facts.branches import derive_branches
from auditor.facts.log import Log
from auditor.facts.ordering import BY_CLOCK, EXACT
from auditor.rules.rule import Hits

SHORT = 64
"""A branch of no more events than this is never cut."""
KEPT, DISCARDED, LONG, EXTERNAL, CUT = 1, 2, 4, 8, 16
"""Flags. Those of `Cut` follow from the last."""

_LASTING = (Op.REBIND, Op.SCAN, Op.LOCK, Op.RELEASE, Op.COMPENSATE, Op.QUARANTINE, Op.ROLLBACK)
"""Ops whose meaning reaches past a commit of their branch."""
_DEEDS = (Op.WRITE, Op.SEND, Op.CALL)
_TIDYING = (Op.RELEASE, Op.COMPENSATE)


class LineageError(Exception):
    """Has an event's `row`, what is wrong with its branch, and the fix."""


class Outliner:
    """Turns chunks into the columns that `outline_of` needs. Runs are numbered as they appear."""

    def __init__(self) -> None:
        self.runs, self._names = RunningNumbers(), RunningNumbers()

    def columns(self, log: Log, reads_record: Mask) -> pl.DataFrame:
        events, op = log.events, log.op.copy()
        # An event on an ignored key has no effect, but may begin an attempt.
        op[log.ignored[~np.isin(op[log.ignored], _TIDYING)]] = Op.READ
        names = pl.concat(events[field] for field in ID_FIELDS)
        distinct = names.unique().drop_nulls()
        numbers = pl.Series(self._names.numbers(distinct.cast(pl.String).hash().to_numpy()), dtype=pl.UInt32)
        names = names.to_physical().replace_strict(distinct.to_physical(), numbers, default=None)
        runs = self.runs.numbers(events["run"].gather(log.first_of_run).cast(pl.String).hash().to_numpy())
        return events.select(
            "external",
            "refresh",
            "edge",
            "seq",
            *(names.slice(at * log.size, log.size).alias(field) for at, field in enumerate(ID_FIELDS)),
            op=pl.Series(op.view(np.uint8)).cat.to(OP),
            run=runs.take(log.run),
            by_clock=log.by_clock,
            labelled=pl.col("agent").is_not_null(),
            is_based=pl.col("based_on").is_not_null(),
            reads_record=reads_record,
        )


class Outline(NamedTuple):
    """Of some whole runs. Rows and segments count from 0.

    A segment is what an excerpt must have whole if it owns any of it: a branch, or what a long one did from
    one commit to the next. A branch goes by the number of its first segment.
    """

    segment: Ints
    position: Ints | None
    """In its run, if that isn't its row."""
    settled: tuple[Rows, ...]
    """By event: when its step is settled. If a branch with no outcome wrote, the same if it were kept."""
    lineage: tuple[Rows, Rows]
    """The edges between steps that spawns, merges and each branch's own order give."""
    segments: pl.DataFrame
    """`branch`, `run`, `ordinal`, `by_clock`, `flags`, and the `horizon` up to which its reads matter."""
    links: Rows
    linked: Ints
    """The spawns and merges that name a branch, and that branch."""
    frame: tuple[Ints, Rows]
    """Pairs: a branch, and an event without which its fate, life or rivals would be misread."""
    ties: tuple[Rows, Rows]
    """Pairs: a read and a later event by which its branch acted on it, a write and its landing, or the end of
    a merged winner and a spawn that ends one of its steps.
    """
    holes: Gap


def outline_of(columns: pl.DataFrame, realtime: bool) -> Outline:
    facts = _facts_of(columns)
    log, branches = facts.log, facts.branches
    writers = unsettled_writers(facts)
    readings = [facts, were_kept(facts, writers)] if writers.any() else [facts]
    settled, lineage, inner_cuts = zip(*(_settled(each, realtime) for each in readings), strict=True)
    del readings
    release_memory()

    is_long = ~branches.discarded & (np.bincount(facts.branch, minlength=branches.count) > SHORT)
    is_long &= ~branches.having(np.append(log.rows(*_LASTING), where(columns["is_based"].to_numpy())))
    is_long &= ~(branches.external & branches.having(branches.merges))
    long_rows = where(is_long.take(facts.branch)).astype(np.int32)
    long_rows = long_rows[sort_order(facts.branch[long_rows])]
    owner, stops = facts.branch[long_rows], _ends_segment(facts, long_rows)
    sizes = 1 + np.bincount(owner[stops], minlength=branches.count).astype(np.int32)
    first = sizes.cumsum(dtype=np.int32) - sizes
    segment, before = first.take(facts.branch), stops.cumsum(dtype=np.int32) - stops
    segment[long_rows] += before - np.maximum.accumulate(before * changes(owner))

    effects = branches.by(branches.discarded, log.rows(Op.SEND, Op.CALL))
    loser, (select, is_rival) = facts.branch[effects], selections_after(facts, facts.branch[effects], effects)
    horizon = np.maximum(branches.lifetime[1], greatest(branches.count, loser[is_rival], select[is_rival]))
    horizon = np.maximum(horizon, np.where(branches.discarded, branches.discarded_at, 0)).repeat(sizes)
    horizon[segment[long_rows[stops]]] = long_rows[stops]
    cut = np.take(sum(each * (CUT << bit) for bit, each in enumerate(facts.cut)), branches.run)
    fate = branches.kept * KEPT + branches.discarded * DISCARDED
    by_branch = {
        "branch": first,
        "run": columns["run"].gather(branches.attempts.named_at).to_numpy(),
        "ordinal": branches.attempts.ordinal.astype(np.int32),
        "by_clock": log.by_clock.take(branches.attempts.named_at),
        "flags": (fate + is_long * LONG + branches.external * EXTERNAL + cut).astype(np.int8),
    }

    # A branch acts on a record that is based on another key for as long as it does anything.
    record_reads = branches.by(is_long, where(columns["reads_record"].to_numpy()))
    deeds = np.append(record_reads, branches.by(branches.having(record_reads), log.rows(*_DEEDS)))
    last_deeds = greatest(branches.count, facts.branch[deeds], deeds)[facts.branch[record_reads]]
    framed, frame = joined_pairs(
        [(loser, select), (facts.branch[deeds], deeds), *_frames(facts, long_rows, columns["labelled"])]
    )
    return Outline(
        segment,
        log.position(np.arange(log.size, dtype=np.int32)) if log.joins_runs else None,
        settled,
        joined_pairs(lineage),
        pl.DataFrame({name: each.repeat(sizes) for name, each in by_branch.items()} | {"horizon": horizon}),
        branches.attempts.links,
        first.take(branches.attempts.linked),
        (first.take(framed[frame != NEVER]), frame[frame != NEVER]),
        joined_pairs([(record_reads, last_deeds), *inner_cuts, *_ties(facts, is_long, horizon, segment)]),
        holes(log),
    )


def _facts_of(columns: pl.DataFrame) -> AgentFacts:
    numbers = columns.select("run", *ID_FIELDS)
    events = conform(columns.drop(numbers.columns)).with_columns(numbers)
    if (columns["run"] != columns["run"][0]).any():
        events = events.with_columns(scope=pl.lit(0, pl.UInt32))
    log = Log(events, columns["by_clock"].to_numpy(), Config())
    log.by_clock = _basis(log).take(log.run)
    branches = derive_branches(log)
    if faults := branches.faulty_rows():
        raise LineageError(columns["row"][min(faults)], *faults[min(faults)][1:])
    return AgentFacts(log, branches)


def _ends_segment(facts: AgentFacts, rows: Rows) -> Mask:
    log, branches, owner, op = facts.log, facts.branches, facts.branch[rows], facts.log.op[rows]
    # Nothing that a mere observer reads is ever replaced or reconciled.
    acts = branches.having(np.append(log.rows(Op.WRITE), where(log.flag("refresh"))))
    observes = (branches.external | branches.open) & ~acts
    stops: Mask = (op == Op.COMMIT) | ((op == Op.WRITE) & branches.external[owner]) | observes[owner]
    return stops


def _basis(log: Log) -> Ints:
    """By run. A chunk with only part of one may have missed that its processes count for themselves."""
    runs, seq = len(log.first_of_run), log.events["seq"]
    basis = greatest(runs, log.run, log.by_clock).astype(np.int8)
    by_clock = marked(runs, log.run[log.by_clock == BY_CLOCK])
    if log.joins_runs and not seq.has_nulls():
        order = sort_order(log.run)
        run, numbers = log.run.take(order), integers(seq).take(order)
        by_clock |= marked(runs, run[1:][(numbers[1:] <= numbers[:-1]) & ~changes(run)[1:]]) & (
            basis == EXACT
        )
    basis[by_clock] = BY_CLOCK
    return basis


def _settled(facts: AgentFacts, realtime: bool) -> tuple[Rows, tuple[Rows, Rows], tuple[Rows, Rows]]:
    steps, moments = Steps(facts), np.arange(facts.log.size, dtype=np.int32)
    kept, settled_at, edges = facts.in_graph, steps.settled_at, steps.lineage()
    moments[kept] = settled_at.take(steps.of(moments[kept]))
    source, target = settled_at.take(edges.source), settled_at.take(edges.target)
    # Within a merged winner, lineage alone makes a cycle only through a spawn.
    matters = (source != target) | (pick(facts.log.op, edges.before) == Op.SPAWN)
    pairs = [(source[matters], target[matters])]
    if realtime:  # A step precedes all that begins once it has ended, though its winner goes on.
        pairs.append((settled_at[settled_at != steps.end], steps.end[settled_at != steps.end]))
    # Any other cut is an event of its own step.
    by_child = (settled_at != steps.end) & (facts.log.op.take(steps.end) == Op.SPAWN)
    return moments, joined_pairs(pairs), (settled_at[by_child], steps.end[by_child])


def _ties(facts: AgentFacts, is_long: Mask, horizon: Rows, segment: Ints) -> Iterator[tuple[Rows, Rows]]:
    log, branches = facts.log, facts.branches
    reads = log.rows(Op.READ, Op.SCAN)
    spawns = next_spawns(facts, reads)
    is_acted_on = spawns < horizon.take(segment.take(reads))
    yield reads[is_acted_on], spawns[is_acted_on]
    writes = branches.by(branches.merged_at != NEVER, log.rows(Op.WRITE))
    landed = landings(log, branches, writes)
    in_long = (landed != NEVER) & is_long[pick(facts.branch, landed)]
    yield writes[in_long], landed[in_long]


def _frames(facts: AgentFacts, long_rows: Rows, labelled: pl.Series) -> Iterator[tuple[Ints, Rows]]:
    log, branches, branch = facts.log, facts.branches, facts.branch
    merged = where(branches.merged_at != NEVER)
    yield merged, branches.merged_at[merged]
    for moments, own in zip(branches.lifetime, (branches.start, branches.last), strict=True):
        named = where(moments != own)
        yield named, moments[named]
    for hits in (*piecemeal_commits.find(facts), *late_divergences.find(facts)):
        assert isinstance(hits, Hits)
        for rows, _ in hits.evidence.values():
            yield branch[hits.evidence[hits.subject][0]], rows
    # A long branch's first and last event of each kind.
    kind = log.op[long_rows] * 4 + log.flag("external")[long_rows] * 2 + labelled.gather(long_rows).to_numpy()
    order = sort_order(branch[long_rows], kind)
    is_first = changes(branch[long_rows[order]], kind[order])
    rows = long_rows[order[is_first | np.roll(is_first, -1)]]
    yield branch[rows], rows
