"""The two rounds of excerpts: one over all of a scope, and one over the steps that may be on cycles."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.agents.coverage import RACE_UNSETTLED
from auditor.agents.facts import AgentFacts
from auditor.agents.rules.serializability import NON_SERIALIZABLE
from auditor.columns.arrays import Ints, Rows, least, marked, where
from auditor.columns.frames import present
from auditor.config import Config
from auditor.core.allocator import release_memory
from auditor.core.isolation import LEVELS
from auditor.core.vocabulary import Op
from auditor.engine.coverage import Tally, count_into
from auditor.engine.excerpts import UncuttableError
from auditor.engine.excerpts.index import Index, Selection
from auditor.engine.excerpts.joining import Joiner, Piece, piece_of
from auditor.engine.excerpts.ordering import Stream
from auditor.engine.excerpts.runs import CUT
from auditor.engine.excerpts.scope import Scope, as_one
from auditor.engine.excerpts.tangles import Tangles
from auditor.engine.findings import run_rules
from auditor.engine.outcome import Outcome
from auditor.engine.selection import enabled_rules
from auditor.facts.attempts import Attempts
from auditor.facts.branches import derive_branches
from auditor.facts.excerpt import Excerpt
from auditor.facts.log import Log
from auditor.rules.rule import RunGap
from auditor.sources.workers import cores, map_on_threads

_STEP_EVENTS = 32
"""About how many events a step brings into an excerpt."""


class Room(NamedTuple):
    chunk: int
    """How many events an excerpt owns."""
    most: int
    """How many can be audited at once."""
    buffer: int
    """The bytes for each kind of table that waits."""


def audit_in_excerpts(
    stream: Stream, mark: Callable[[pl.DataFrame], pl.DataFrame], room: Room, config: Config
) -> Iterator[Outcome]:
    """Raises `UncuttableError`, if at all, before the first outcome."""
    scope = Scope(stream, mark, room.chunk, room.buffer, config)
    joiner = Joiner(scope, room.buffer, config)
    tangles = Tangles(scope.index, room.buffer, LEVELS[config.isolation].realtime)
    for piece in _round(scope, starmap(scope.index.stretch, pairwise(scope.bounds)), False, room, config):
        joiner.add(piece)
        for conflicts in piece.conflicts:
            tangles.add(conflicts)
    steps = tangles.batches(max(room.chunk // _STEP_EVENTS, 1))
    for piece in _round(scope, map(scope.index.cycles, steps), True, room, config):
        joiner.add(piece)
    return joiner.outcomes()


def _round(
    scope: Scope, selections: Iterator[Selection], seeks_cycles: bool, room: Room, config: Config
) -> Iterator[Piece]:
    """In waves, since polars frees its table of names only when no excerpt is left."""
    work, wave = partial(_audit, scope.index, seeks_cycles, config), []
    for excerpt in scope.events(_within(room.most, each) for each in selections if len(each.rows)):
        wave.append(excerpt)
        # Room for another is reckoned by the size of this one, and twice that for safety.
        needed = sum(len(selection.rows) for selection, _ in wave) + 2 * len(excerpt[0].rows)
        if needed > room.most or len(wave) == (config.jobs or cores()):
            yield from map_on_threads(work, wave, len(wave))
            wave.clear()
            release_memory()
    yield from map_on_threads(work, wave, config.jobs)


def _within(most: int, selection: Selection) -> Selection:
    if len(selection.rows) > most:
        raise UncuttableError(
            f"{len(selection.rows):,} of them bear on each other, through keys that lack numbered versions, "
            "or branches that stay open for long"
        )
    return selection


def _audit(
    index: Index, seeks_cycles: bool, config: Config, excerpt: tuple[Selection, list[pl.DataFrame]]
) -> Piece:
    (rows, owned, in_graph), events = excerpt[0], as_one(excerpt[1])
    segment = index.segment.take(rows)
    position = rows if index.position is None else index.position.take(rows)
    told = Excerpt(rows, position, index.flags.take(segment) // CUT, owned, in_graph, seeks_cycles)
    log = Log(events, index.by_clock.take(segment), config, excerpt=told)
    numbers, attempts = _attempts(index, log, rows)
    facts, rules = AgentFacts(log, derive_branches(log, attempts)), enabled_rules(config)
    tally = Tally()
    counted = list(count_into(tally, facts))
    if seeks_cycles:
        found = run_rules(facts, [rule for rule in rules if rule is NON_SERIALIZABLE])
        counted = [each for each in counted if isinstance(each, RunGap) and each.gap == RACE_UNSETTLED]
        return piece_of(facts, numbers, found, Tally(), counted)
    # The edges serve a gap too, so they are wanted even where cycles aren't.
    return piece_of(facts, numbers, run_rules(facts, [*rules, NON_SERIALIZABLE]), tally, counted)


def _attempts(index: Index, log: Log, rows: Rows) -> tuple[Ints, Attempts]:
    """The numbers that the index has for the branches of these events, and the same numbered from 0."""
    spawns = log.rows(Op.SPAWN)
    links = np.append(spawns[present(log.events["parent"].gather(spawns))], log.rows(Op.MERGE))
    mentions = np.append(index.branch.take(index.segment.take(rows)), index.links.of(rows.take(links)))
    is_here = marked(len(index.branch), mentions)
    numbers, branch = where(is_here), (is_here.cumsum(dtype=np.int32) - 1).take(mentions)
    first = least(len(numbers), branch, np.arange(len(branch)))
    named_at = np.append(np.arange(log.size, dtype=np.int32), links).take(first)
    named_in = (first >= log.size) * (1 + (log.op.take(named_at) == Op.MERGE))
    own, linked = branch[: log.size], branch[log.size :]
    return numbers, Attempts(own, links, linked, named_at, named_in, index.ordinal.take(numbers))
